package proxy

import "bulkhead/proxy/body"

// replaceSecrets comes before the request is judged, so that neither a policy nor a log sees a value.
func (x *exchange) replaceSecrets() error {
	if x.config.ReplaceSecrets == nil {
		return nil
	}
	switch b := x.request.Body.(type) {
	case *body.ContainerExec:
		return x.config.ReplaceSecrets(b.Env, b.Cmd)
	case *body.ContainerCreate:
		var entrypoint []string
		if b.Entrypoint != nil {
			entrypoint = *b.Entrypoint
		}
		return x.config.ReplaceSecrets(b.Env, entrypoint, b.Cmd, b.Healthcheck.Test)
	}
	return nil
}
