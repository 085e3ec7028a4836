// Package preview shows a port of a fork to whoever has a link.
//
// The fork's pages are hostile. Each preview has two origins: the application's, and that of a page
// of ours that frames it. A content security policy cannot stop a page from navigating away with
// data in the address, but that of the page around it can.
package preview

import (
	"errors"
	"net"
	"net/url"
	"strings"
)

const appSuffix = "-app"

// Config is the table [preview] of config.toml. Without an Address, previews are off.
type Config struct {
	// Address is where the daemon listens for plain HTTP.
	Address string `toml:"address"`
	// URL is how browsers reach that, as in https://*.preview.example.net.
	URL string `toml:"url"`
}

// Site makes the origins of previews.
type Site struct {
	scheme, domain string
	// port is empty, or has its colon.
	port string
}

// Site checks the settings.
func (c Config) Site() (Site, error) {
	_, port, err := net.SplitHostPort(c.Address)
	if err != nil {
		return Site{}, errors.New("preview.address needs a port, as in 127.0.0.1:8099")
	}
	if c.URL == "" {
		c.URL = "http://*.preview.localhost:" + port
	}
	parsed, err := url.Parse(strings.ToLower(strings.TrimSuffix(c.URL, "/")))
	if err != nil || *parsed != (url.URL{Scheme: parsed.Scheme, Host: parsed.Host}) || !strings.HasPrefix(parsed.Host, "*.") ||
		strings.Count(parsed.Hostname(), ".") < 2 || strings.ContainsAny(parsed.Host[1:], `*;,'"()<>`) {
		return Site{}, errors.New("preview.url must be a wildcard domain with no path, as in https://*.preview.example.net")
	}
	site := Site{scheme: parsed.Scheme, domain: parsed.Hostname()[1:]}
	if site.scheme != "https" && (site.scheme != "http" || !strings.HasSuffix(site.domain, ".localhost")) {
		return Site{}, errors.New("preview.url must be https unless it is under .localhost: over plain http, tokens are exposed and browsers do not say which page asks")
	}
	if port := parsed.Port(); port != "" && port != map[string]string{"http": "80", "https": "443"}[site.scheme] {
		site.port = ":" + port
	}
	return site, nil
}

func (s Site) frameOrigin(link Link) string {
	return s.scheme + "://" + link.label() + s.domain + s.port
}

func (s Site) appOrigin(link Link) string {
	return s.scheme + "://" + link.label() + appSuffix + s.domain + s.port
}

// URLs returns a link's address for people, and the one without the frame, for programs.
func (s Site) URLs(link Link, token string) (framed, direct string) {
	query := "/?" + tokenName + "=" + token
	return s.frameOrigin(link) + query, s.appOrigin(link) + query
}

// parseHost returns a label that no link has for a host that is not under the site's domain.
func (s Site) parseHost(host string) (label string, isApp bool) {
	name, _, _ := strings.Cut(strings.ToLower(host), ":")
	label, found := strings.CutSuffix(name, s.domain)
	if !found {
		return "", false
	}
	return strings.CutSuffix(label, appSuffix)
}
