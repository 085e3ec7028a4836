package registries_test

import data.bulkhead.docker

_denials(operation, registry) := denials if {
	denials := docker.deny with input as {"operation": operation, "image": {"registry": registry}}
}

test_approved if _denials("ContainerCreate", "registry.example.com") == set()

test_request_without_an_image if _denials("VolumeCreate", "") == set()

test_looking_is_free if _denials("ImageInspect", "docker.io") == set()

test_docker_hub if count(_denials("ImageCreate", "docker.io")) == 1

test_lookalike if count(_denials("ContainerCreate", "registry.example.com.example.org")) == 1
