package lookup

import (
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"bulkhead/proxy/relay"
	"bulkhead/proxy/request"
)

// Pull fetches an image and returns the error that the progress messages end in, if any.
func (d Daemon) Pull(name, platform string, login http.Header) error {
	target := request.Target(d.Version, "/images/create", url.Values{"fromImage": {name}, "platform": {platform}})
	response, err := d.Upstream.Send(&relay.Message{Method: http.MethodPost, Target: target, Header: login, Live: true})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for progress := jsontext.NewDecoder(response.Body); ; {
		var step struct {
			Error   string `json:"error"`
			Message string `json:"message"`
		}
		if err := json.UnmarshalDecode(progress, &step); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return &relay.GatewayError{Err: err}
		}
		if text := step.Error + step.Message; text != "" {
			return &Error{Status: http.StatusInternalServerError, Message: "pull " + name + ": " + text}
		}
	}
}

// LoginFor picks a pull's login from those that came with a classic build. Like the daemon, it ignores a broken header.
func LoginFor(registry string, build http.Header) http.Header {
	text, _ := base64.URLEncoding.DecodeString(build.Get("X-Registry-Config"))
	var logins map[string]jsontext.Value
	_ = json.Unmarshal(text, &logins)
	for address, login := range logins {
		if request.RegistryOf(address) == registry {
			return http.Header{"X-Registry-Auth": {base64.URLEncoding.EncodeToString(login)}}
		}
	}
	return nil
}

// Platform returns that of the image with the given id.
func (d Daemon) Platform(id string) (ocispec.Platform, error) {
	var image struct{ Os, Architecture, Variant string }
	err := d.Get("/images/"+id+"/json", nil, &image)
	return ocispec.Platform{OS: image.Os, Architecture: image.Architecture, Variant: image.Variant}, err
}
