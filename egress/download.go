package egress

import (
	"maps"
	"net/http"
	"slices"
)

// downloadHeaders are what a download, or a registry's token request, needs beside a credential.
var downloadHeaders = []string{
	"Accept", "Accept-Encoding", "Cache-Control", "Content-Type", "If-Match", "If-Modified-Since", "If-None-Match", "If-Range", "Range", "User-Agent",
}

// keepDownloadHeaders drops the other headers, which could only carry a fork's data out.
func keepDownloadHeaders(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		return !slices.Contains(downloadHeaders, name) && !slices.Contains(authorizationHeaders, name)
	})
}
