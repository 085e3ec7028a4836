# METADATA
# description: Images come from, and go to, the listed registries only.
package bulkhead.docker

_registries := {"registry.example.com"}

# METADATA
# entrypoint: true
deny contains {
	"rule": "registry",
	"message": sprintf("%s is not an approved registry", [input.image.registry]),
	"hint": sprintf("use an image from %s", [concat(" or ", _registries)]),
} if {
	input.operation != "ImageInspect" # Compose looks for an image before it builds one.
	input.image.registry != ""
	not input.image.registry in _registries
}
