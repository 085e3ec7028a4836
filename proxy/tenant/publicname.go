package tenant

import (
	"net"
	"slices"
	"strings"

	"bulkhead/internal/pathutil"
	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
)

// officialImages are Docker Hub's images without a namespace. Nobody else can publish under such a name.
//
//nolint:misspell // They are names.
var officialImages = strings.Fields(`
	adminer aerospike almalinux alpine alt amazoncorretto amazonlinux api-firewall arangodb archlinux backdrop bash
	bonita buildpack-deps busybox caddy cassandra celery centos chronograf cirros clearlinux clefos clickhouse clojure
	composer consul convertigo couchbase couchdb crate crux dart debian django docker drupal eclipse-mosquitto
	eclipse-temurin eggdrop elasticsearch elixir emqx erlang euleros express-gateway fedora flink fluentd friendica
	fsharp gazebo gcc geonetwork ghost glassfish golang gradle groovy haproxy haskell haxe hello-seattle hello-world
	hipache hitch hola-mundo httpd hylang ibm-semeru-runtimes ibmjava influxdb iojs irssi java jenkins jetty jobber
	joomla jruby julia kaazing-gateway kapacitor kibana known kong krakend lightstreamer liquibase logstash mageia
	mariadb matomo maven mediawiki memcached mongo mongo-express monica mono mysql nats nats-streaming neo4j
	neurodebian nextcloud nginx node notary nuxeo odoo open-liberty openjdk opensuse oraclelinux orientdb owncloud
	percona perl photon php php-zendserver phpmyadmin piwik plone postfixadmin postgres pypy python r-base rabbitmq
	rails rakudo-star rapidoid redis redmine registry rethinkdb rocket.chat rockylinux ros ruby rust sapmachine satosa
	scratch sentry silverpeas sl solr sonarqube sourcemage spark spiped storm swarm swift swipl teamspeak telegraf
	thrift tomcat tomee traefik ubuntu ubuntu-debootstrap ubuntu-upstart unit varnish vault websphere-liberty
	wordpress xwiki yourls znc zookeeper`)

// checkTag refuses a name that somebody on the raw socket would expect to come from a registry.
// The daemon pulls only what it lacks, so they would run the tenant's image instead.
func (s *Scope) checkTag(tag request.Image) error {
	name := repositoryOf(familiar(tag.Reference))
	if !isMarker(name) && (isLocalName(tag) || strings.HasPrefix(tag.Repository, s.Tenant+"/") && s.Tenant != "library" || s.isAllowedTag(name)) {
		return nil
	}
	return refusal.Forbidden("public-name", "others on this daemon would take %q for a registry's image", name).
		WithHint("tag it localhost/%s, or ask the operator for --allow-tag %s", strings.TrimPrefix(tag.Repository, "library/"), name)
}

func isLocalName(tag request.Image) bool {
	if name, bare := strings.CutPrefix(tag.Repository, "library/"); bare && tag.Registry == "docker.io" {
		return !slices.Contains(officialImages, name)
	}
	host, _, err := net.SplitHostPort(tag.Registry)
	if err != nil {
		host = tag.Registry
	}
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (s Settings) isAllowedTag(name string) bool {
	return slices.ContainsFunc(s.TagPrefixes, func(prefix string) bool {
		return prefix == "*" || pathutil.Within(name, strings.TrimPrefix(prefix, "docker.io/"))
	})
}
