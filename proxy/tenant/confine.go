package tenant

import (
	"bulkhead/proxy/body"
	"bulkhead/proxy/lookup"
	"bulkhead/proxy/route"
)

// Confine checks everything that an allowed request refers to, pins it, and labels what the request makes.
// The target is the one that lookup.Target found with Find.
func (s *Scope) Confine(target lookup.Object) (err error) {
	r := s.Request
	switch b := r.Body.(type) {
	case *body.ContainerCreate:
		return s.confineContainer(b)
	case *body.VolumeCreate:
		return s.confineVolume(b)
	case *body.NetworkCreate:
		return s.confineNetwork(b)
	case *body.NetworkConnect:
		b.EndpointConfig.NetworkID = target.ID
		b.Container, err = s.idOf(route.Container, b.Container)
		return err
	case *body.NetworkDisconnect:
		b.Container, err = s.idOf(route.Container, b.Container)
		return err
	}
	switch r.Route.Operation {
	case "ContainerRename":
		return s.checkNewName(route.Container, r.Params.Text("name"))
	case "ContainerList":
		s.filterByOwner(OwnerLabel)
		s.filterByDefaultNetwork()
		return s.pinFilters(route.Container)
	case "ImageList":
		s.listMarkersToo()
		return s.pinFilters(route.Image)
	case "ContainerPrune", "VolumePrune", "NetworkPrune", "VolumeList":
		s.filterByOwner(OwnerLabel)
	case "ImagePrune":
		s.filterByOwner(ImageOwnerLabel)
	case "NetworkDelete":
		return checkDeletable(target)
	case "SystemDataUsage":
		if r.Version >= itemizedUsage {
			r.Params["verbose"] = true // The totals are worked out again from the tenant's items.
		}
	case "ImageBuild":
		return s.confineBuild()
	}
	if r.Route.Resource == route.Image {
		return s.confineImage(target)
	}
	return nil
}

// Provide prepares the daemon for the request. It makes the volumes that would otherwise have no owner, and guards a copy.
func (s *Scope) Provide() error {
	s.copies = &copyGuard{scope: s}
	if err := s.copies.begin(); err != nil {
		return err
	}
	for _, name := range s.newVolumes {
		create := body.VolumeCreate{
			Name: name, Labels: map[string]string{OwnerLabel: s.Tenant},
			Driver: s.Request.Body.(*body.ContainerCreate).HostConfig.VolumeDriver,
		}
		var made lookup.Details
		if err := s.Daemon.Post("/volumes/create", create, &made); err != nil {
			return err
		}
		// Creating a name that exists succeeds, and the operator may just have taken it.
		if !s.owns(made.Object(route.Volume)) {
			return taken(route.Volume, name)
		}
	}
	return nil
}

// Answer returns the reply to a request that the daemon is not to get, or nil.
func (s *Scope) Answer() []byte {
	if s.Request.Route.Operation == "BuildPrune" { // BuildKit's cache has no owners, and none of it is a tenant's.
		return []byte(`{"CachesDeleted":null,"SpaceReclaimed":0}` + "\n")
	}
	return nil
}

func (s *Scope) idOf(kind route.Resource, name string) (string, error) {
	object, err := s.Find(kind, name)
	return object.ID, err
}

// filterByOwner relies on the daemon, which wants every label filter to match.
func (s *Scope) filterByOwner(label string) {
	filters := s.Request.Params.Filters()
	filters["label"] = append(filters["label"], label+"="+s.Tenant)
}

// pinFilters covers the filters that would tell whether another's object exists, and how old it is.
func (s *Scope) pinFilters(kind route.Resource) (err error) {
	filters := s.Request.Params.Filters()
	for _, names := range [][]string{filters["before"], filters["since"]} {
		for i := range names {
			if names[i], err = s.idOf(kind, names[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
