package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
)

const removeLimit = 30 * time.Second

var errLost = errors.New("the connection to Docker was lost")

// Exec runs commands in a running container, as its own user.
type Exec struct {
	Docker    *client.Client
	Container string
	// Env is added to the container's.
	Env []string
}

// Run implements Runner.
func (e Exec) Run(ctx context.Context, c Command) error {
	created, err := e.Docker.ExecCreate(ctx, e.Container, client.ExecCreateOptions{Cmd: c.argv(), Env: e.Env, AttachStdin: true, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	attached, err := e.Docker.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	if err != nil {
		return err
	}
	stderr, err := converse(ctx, attached.HijackedResponse, c)
	if err != nil {
		return err
	}
	// The streams end a moment before Docker knows the code. If the command goes on, they were cut.
	for delay := time.Millisecond; delay < 5*time.Second; delay *= 2 {
		found, err := e.Docker.ExecInspect(ctx, created.ID, client.ExecInspectOptions{})
		if err != nil {
			return fmt.Errorf("%w: %w", errLost, err)
		}
		if !found.Running {
			return stderr.outcome(found.ExitCode)
		}
		time.Sleep(delay)
	}
	return errLost
}

// Helper runs each command as root in a new container, which has no network, keeps no log and removes itself.
type Helper struct {
	Docker *client.Client
	Image  string
	Mounts []mount.Mount
}

// Run implements Runner.
func (h Helper) Run(ctx context.Context, c Command) (retErr error) {
	// Cancelling must not lose the id of a container that was made.
	making, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*removeLimit)
	defer cancel()
	created, err := h.Docker.ContainerCreate(making, client.ContainerCreateOptions{
		Config: &container.Config{
			Image: h.Image, Entrypoint: c.argv(), User: "0:0", WorkingDir: "/", Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
			OpenStdin: true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
		},
		HostConfig: &container.HostConfig{
			NetworkMode: "none", AutoRemove: true, Mounts: h.Mounts, LogConfig: container.LogConfig{Type: "none"},
			CapDrop: []string{"ALL"}, CapAdd: []string{"DAC_OVERRIDE"},
		},
	})
	if err != nil {
		return err
	}
	defer func() {
		if retErr != nil {
			Remove(ctx, h.Docker, created.ID)
		}
	}()
	attached, err := h.Docker.ContainerAttach(ctx, created.ID, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return err
	}
	defer attached.Close()
	ctx, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	ended := h.Docker.ContainerWait(ctx, created.ID, client.ContainerWaitOptions{Condition: container.WaitConditionRemoved})
	if _, err := h.Docker.ContainerStart(ctx, created.ID, client.ContainerStartOptions{}); err != nil {
		return err
	}
	stderr, err := converse(ctx, attached.HijackedResponse, c)
	if err != nil {
		return err
	}
	select {
	case result := <-ended.Result:
		return stderr.outcome(int(result.StatusCode))
	case err := <-ended.Error:
		return fmt.Errorf("%w: %w", errLost, err)
	}
}

// Remove removes a container with its unnamed volumes, even after ctx has ended. It may be gone already.
func Remove(ctx context.Context, docker *client.Client, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeLimit)
	defer cancel()
	_, _ = docker.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
}

func converse(ctx context.Context, conn client.HijackedResponse, c Command) (stderr head, _ error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	go func() {
		if c.Stdin != nil {
			_, _ = io.Copy(conn.Conn, c.Stdin) // The command may stop reading; its code says why.
		}
		_ = conn.CloseWrite()
	}()
	_, err := stdcopy.StdCopy(cmp.Or(c.Stdout, io.Discard), &stderr, conn.Reader)
	if errors.Is(err, syscall.ECONNRESET) { // It ended with input left unread.
		err = nil
	}
	return stderr, cmp.Or(context.Cause(ctx), err)
}
