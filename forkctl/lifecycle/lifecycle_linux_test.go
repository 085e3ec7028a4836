package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"bulkhead/forkctl/catalog"
)

func TestNext(t *testing.T) {
	type repo = catalog.Repo
	const grand, fork, up, down = catalog.Grand, catalog.Fork, catalog.Up, catalog.Down
	ran := []catalog.Container{{ID: "db"}}
	for name, c := range map[string]struct {
		record   repo
		observed Observed
		goal     Goal
		want     Step
	}{
		"production that is up starts by itself":      {repo{Kind: grand, Desired: up}, Observed{}, Desired, Boot},
		"a repo of unknown kind counts as production": {repo{Desired: up}, Observed{}, Desired, Boot},
		"production that is down stays so":            {repo{Kind: grand, Desired: down, Resume: ran}, Observed{}, Desired, Done},
		"a fork waits to be used":                     {repo{Kind: fork, Desired: up, Resume: ran}, Observed{}, Desired, Done},
		"a fork starts when it is used":               {repo{Kind: fork}, Observed{}, Serving, Boot},
		"a dead cell is cleared first":                {repo{Kind: grand, Desired: up}, Observed{Cell: Ending}, Desired, Stop},
		"a cell opens before its containers start":    {repo{Kind: grand, Desired: up, Resume: ran}, Observed{Cell: Closed}, Desired, OpenCell},
		"containers that ran start again":             {repo{Kind: fork, Resume: ran}, Observed{Cell: Open}, Desired, Resume},
		"a shell starts none in a repo that is down":  {repo{Kind: grand, Desired: down, Resume: ran}, Observed{Cell: Open}, Serving, Done},
		"nor in one that is back from the trash":      {repo{Kind: grand, Desired: catalog.Undeleted, Resume: ran}, Observed{Cell: Open}, Serving, Done},
		"a new fork is prepared before it opens":      {repo{Kind: fork, Unprepared: true, Resume: ran}, Observed{Cell: Closed}, Serving, Prepare},
		"a dockerd alone starts no container":         {repo{Kind: grand, Desired: up, Resume: ran}, Observed{Cell: Closed}, Dockerd, Done},
		"a dockerd that nobody needs stops":           {repo{Kind: grand, Desired: down}, Observed{Cell: Closed}, Desired, Stop},
		"the up hook comes after the containers":      {repo{Kind: fork, Intent: catalog.Starting, Resume: ran}, Observed{Cell: Open}, Desired, Resume},
		"an interrupted up is finished":               {repo{Kind: fork, Intent: catalog.Starting}, Observed{Cell: Open}, Desired, RunUpHook},
		"an interrupted down is finished":             {repo{Kind: grand, Intent: catalog.Stopping, Desired: down}, Observed{Cell: Open}, Desired, Stop},
		"an interrupted apply precedes the start":     {repo{Kind: grand, Intent: catalog.Applying, Desired: up}, Observed{}, Desired, FinishApply},
		"an interrupted reset is finished":            {repo{Kind: grand, Intent: catalog.Resetting, Desired: up}, Observed{}, Consistent, RollBack},
		"an interrupted delete is finished":           {repo{Kind: grand, Intent: catalog.Trashing, Desired: up}, Observed{Cell: Open}, Desired, MoveToTrash},
		"an interrupted purge is finished":            {repo{Kind: grand, Intent: catalog.Deleting, Trashed: time.Now()}, Observed{}, Consistent, Destroy},
		"an interrupted fork is removed":              {repo{Kind: fork, Intent: catalog.Forking}, Observed{}, Consistent, Destroy},
		"a fork that is being made is not":            {repo{Kind: fork, Intent: catalog.Forking}, Observed{Building: true}, Serving, Boot},
		"nothing in the trash starts":                 {repo{Kind: grand, Desired: up, Trashed: time.Now()}, Observed{}, Serving, Done},
		"a check for consistency starts nothing":      {repo{Kind: grand, Desired: up}, Observed{}, Consistent, Done},
	} {
		assert.Equal(t, c.want, Next(c.record, c.observed, c.goal), name)
	}
}
