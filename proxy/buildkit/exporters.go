package buildkit

import (
	"slices"
	"strconv"
	"strings"

	control "github.com/moby/buildkit/api/services/control"

	"bulkhead/proxy/refusal"
	"bulkhead/proxy/request"
)

// tenantImageAttrs are the options that a tenant may give an exporter to the image store. An exporter
// takes any other for metadata, which can replace the image's configuration and with it the owner's label.
var tenantImageAttrs = []string{
	"name", "push", "registry.insecure", "unpack", "context", "prefer-image-digest", "buildinfo-attrs",
	"oci-mediatypes", "oci-artifact", "attestation-inline", "prefer-nondist-layers",
	"compression", "compression-level", "force-compression", "source-date-epoch", "rewrite-timestamp",
}

// addExporters leaves solve with the first exporter in the deprecated fields too, which are all that an old daemon reads.
func (p *plan) addExporters(solve *control.SolveRequest, isTenant bool) error {
	if len(solve.Exporters) == 0 && solve.ExporterDeprecated != "" {
		solve.Exporters = []*control.Exporter{{Type: solve.ExporterDeprecated, Attrs: solve.ExporterAttrsDeprecated}}
	}
	solve.ExporterDeprecated, solve.ExporterAttrsDeprecated = "", nil
	for i, exporter := range solve.Exporters {
		if err := p.addExporter(exporter, isTenant); err != nil {
			return err
		}
		if i == 0 {
			solve.ExporterDeprecated, solve.ExporterAttrsDeprecated = exporter.Type, exporter.Attrs
		}
	}
	return nil
}

func (p *plan) addExporter(exporter *control.Exporter, isTenant bool) error {
	stores := exporter.Type == "moby" || exporter.Type == "image"
	if !stores && !slices.Contains([]string{"local", "tar", "oci", "docker"}, exporter.Type) { // These go to the client.
		return unjudgeable("the proxy does not know the exporter %.100q", exporter.Type)
	}
	for key := range exporter.Attrs {
		// This one names an image that has no tag.
		if key == "dangling-name-prefix" ||
			stores && isTenant && !slices.Contains(tenantImageAttrs, key) && !strings.HasPrefix(key, "annotation") {
			return unjudgeable("the proxy cannot judge the option %.100q of an image's exporter", key)
		}
	}
	names, err := rebuildNames(exporter.Attrs)
	if err != nil {
		return err
	}
	value, push := exporter.Attrs["push"]
	if on, err := strconv.ParseBool(value); err == nil { // To the daemon, a key without a value is true.
		push = on
	}
	p.Build.Exporters, p.Tags = append(p.Build.Exporters, Exporter{exporter.Type, push}), append(p.Tags, names...)
	if stores {
		p.stored = append(p.stored, names...)
	}
	if push {
		p.pushed = append(p.pushed, names...)
	}
	return nil
}

// rebuildNames returns the names in an exporter's attributes, and writes them out in full there.
func rebuildNames(attrs map[string]string) (images []request.Image, _ error) {
	if attrs["name"] == "" {
		return nil, nil
	}
	var names []string
	for name := range strings.SplitSeq(attrs["name"], ",") {
		image, err := request.ParseImage(name)
		switch {
		case err != nil:
			return nil, err
		case image.Digest != "":
			return nil, refusal.Malformed("the tag %.300q of a build cannot have a digest", name)
		case len(names) == maxNames:
			return nil, overLimit("the build is over the limit of %d tags and caches", maxNames)
		}
		images, names = append(images, image), append(names, image.Reference)
	}
	attrs["name"] = strings.Join(names, ",")
	return images, nil
}
