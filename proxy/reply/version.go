package reply

import (
	"net/http"

	"bulkhead/proxy/request"
	"bulkhead/proxy/route"
)

// Version narrows the range in SystemVersion's reply to what the proxy models.
var Version = Members{
	"ApiVersion": Text(capVersion),
	"MinAPIVersion": Text(func(version string) string {
		minor, _ := request.ParseVersion(version)
		return request.VersionString(max(minor, route.Oldest))
	}),
}

// CapVersionHeader keeps a client from negotiating a version that the proxy does not model.
func CapVersionHeader(header http.Header) {
	if versions := header["Api-Version"]; len(versions) > 0 {
		versions[0] = capVersion(versions[0])
	}
}

func capVersion(version string) string {
	if minor, err := request.ParseVersion(version); err == nil && minor <= route.Newest {
		return version
	}
	return request.VersionString(route.Newest)
}
