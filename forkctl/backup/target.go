// Package backup keeps the files of images in a restic repository, which it
// calls a store, since "repo" is taken.
//
// A snapshot holds the top of one image and a manifest. It is tagged with the
// repo's name, by which a restore finds it, and GUID, by which it expires.
package backup

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"bulkhead/internal/fault"
	"bulkhead/internal/lazy"
)

// The failures that a caller can do something about.
var (
	ErrBadTarget = fault.New(fault.Usage, "cannot hold backups").
			Try("Give the absolute path of a folder on another disk, sftp:HOST:/PATH or s3:URL/BUCKET")
	ErrBadKeep       = fault.New(fault.Usage, "is not a retention").Try("Give counts of days, weeks, months and years, as in 7d,4w,6m,2y, or all")
	ErrWrongPassword = fault.New(fault.Denied, "that is not the backups' password").
				Try("Set RESTIC_PASSWORD or RESTIC_PASSWORD_FILE to the one that the store was made with")
	ErrNoSnapshot = fault.New(fault.NotFound, "there is no such backup").Try("See which there are with `bulkhead repo backup list`")
	ErrRestic     = fault.New(fault.Failed, "restic failed").
			Try("Check that the store is there and root can reach it, its credentials, and the free space at both ends")
)

// DefaultKeep is the retention of a repo that names none.
const DefaultKeep = "7d,4w,6m"

// Target is where a store is and what opens it. It must not leave the daemon.
type Target struct {
	Location string `json:"location"`
	// Env holds RESTIC_PASSWORD and the store's credentials.
	Env map[string]string `json:"env"`
}

var (
	remote      = regexp.MustCompile(`^(sftp|s3|rest|b2|azure|gs|swift|rclone):.`)
	urlPassword = regexp.MustCompile(`(://[^/:]*:).*@`)
	variable    = lazy.Regexp(`^((AWS|MINIO|B2|AZURE|GOOGLE|OS|ST|RCLONE)_\w+|(?i:https?_proxy|no_proxy)|SSL_CERT_FILE|` +
		`RESTIC_(PASSWORD|REST_USERNAME|REST_PASSWORD|CACERT|TLS_CLIENT_CERT|COMPRESSION|PACK_SIZE|AWS_\w+))$`)
	keepPart  = regexp.MustCompile(`^([1-9]\d{0,3})([dwmy])$`)
	keepFlags = map[string]string{"d": "--keep-daily", "w": "--keep-weekly", "m": "--keep-monthly", "y": "--keep-yearly"}
)

// IsVariable reports whether an environment variable belongs in a Target.
func IsVariable(name string) bool { return variable.MatchString(name) }

// Redact returns a location without the password that a URL may hold.
func Redact(location string) string { return urlPassword.ReplaceAllString(location, "$1***@") }

// Folder returns the path of a store on this machine, or "" for one elsewhere.
func (t Target) Folder() (string, error) {
	if folder := strings.TrimPrefix(t.Location, "local:"); path.IsAbs(folder) {
		return path.Clean(folder), nil
	}
	if !remote.MatchString(t.Location) {
		return "", fmt.Errorf("%q %w: it is neither an absolute path nor a store that restic knows", Redact(t.Location), ErrBadTarget)
	}
	return "", nil
}

// Retention is restic's flags for what to keep. Without any, nothing expires.
type Retention []string

// ParseKeep reads "all", or counts of days, weeks, months and years, as in DefaultKeep.
func ParseKeep(keep string) (Retention, error) {
	if keep == "all" {
		return nil, nil
	}
	// All recent backups stay, because otherwise a backup made after some damage would replace that day's good one.
	flags := Retention{"--keep-within", "48h"}
	for part := range strings.SplitSeq(keep, ",") {
		found := keepPart.FindStringSubmatch(part)
		if found == nil {
			return nil, fmt.Errorf("%q %w", keep, ErrBadKeep)
		}
		flags = append(flags, keepFlags[found[2]], found[1])
	}
	return flags, nil
}
