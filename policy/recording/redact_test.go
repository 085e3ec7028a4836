package recording_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"bulkhead/policy"
	"bulkhead/policy/recording"
)

func TestSecretsAreLeftOut(t *testing.T) {
	input := json.RawMessage(`{
		"body": {"Env": ["KEPT=hunter2"], "username": "hunter2", "Cmd": ["KEPT", "postgres://me:hunter2@db/KEPT"],
			"HostConfig": {"LogConfig": {"Config": {"splunk-token": "hunter2", "max-size": "KEPT"}}}},
		"mounts": [{"options": ["addr=KEPT,password=hunter2,vers=KEPT", "secret_access_key=hunter2"]}],
		"params": {"buildargs": {"A-B": "hunter2"}, "changes": ["USER KEPT\nenv A hunter2"], "remote": "https://KEPT/x?token=hunter2"}}`)
	path := filepath.Join(t.TempDir(), "requests")
	writer, err := recording.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	if err := writer.Add("https://hunter2@host", input, policy.Decision{Violations: []policy.Violation{{Message: "hunter2"}}}); err != nil {
		t.Fatal(err)
	}
	line, err := os.ReadFile(path)
	if err != nil || strings.Contains(string(line), "hunter2") || strings.Count(string(line), "KEPT") != strings.Count(string(input), "KEPT") {
		t.Errorf("got %s, %v", line, err)
	}
}
