package reply

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"bulkhead/internal/lazy"
)

// Any argument can be a password, so only a command's program and the names of its options stay.
var (
	optionName = lazy.Regexp(`^(--[a-z][a-z0-9.-]*(=|$)|-[a-zA-Z])`)

	hideArguments = Each(Text(hideArgument))
	hideLine      = Member("Command", Text(hideAfterProgram))
	hideCommand   = Func(func(value jsontext.Value) (jsontext.Value, error) {
		var words []string
		if err := json.Unmarshal(value, &words); err != nil || len(words) == 0 {
			return value, err
		}
		words[0] = hideAfterProgram(words[0])
		for i := range words[1:] {
			words[i+1] = hideArgument(words[i+1])
		}
		return json.Marshal(words)
	})
	hideConfig = Func(func(value jsontext.Value) (jsontext.Value, error) {
		var config struct{ Entrypoint []string }
		if err := json.Unmarshal(value, &config); err != nil {
			return nil, err
		}
		edits := Members{"Entrypoint": hideCommand, "Cmd": hideCommand, "Healthcheck": Member("Test", hideCommand), "OnBuild": Each(Text(hideAfterProgram))}
		if len(config.Entrypoint) > 0 {
			edits["Cmd"] = hideArguments
		}
		return Run(edits, value)
	})
	// An event's action is like "exec_start: sh -c …", for health checks too.
	hideAction = Text(func(action string) string {
		if verb, command, ok := strings.Cut(action, ": "); ok && strings.HasPrefix(verb, "exec_") {
			return verb + ": " + hideAfterProgram(command)
		}
		return action
	})
)

func hideArgument(argument string) string {
	if name := optionName().FindString(argument); name != argument {
		return name + hidden
	}
	return argument
}

func hideAfterProgram(line string) string {
	switch program, rest, _ := strings.Cut(line, " "); {
	case strings.Contains(program, "="):
		return hidden
	case rest != "":
		return program + " " + hidden
	}
	return line
}

// commandRedactions hide the arguments of commands, and the output of health checks.
var commandRedactions = map[string]Edit{
	"ContainerList": Each(hideLine),
	"ContainerInspect": Members{
		"Path": Text(hideAfterProgram), "Args": hideArguments, "Config": hideConfig,
		"State": Member("Health", Member("Log", Each(Member("Output", Set(hidden))))),
	},
	"ExecInspect":     Member("ProcessConfig", Member("arguments", hideArguments)),
	"ImageInspect":    Members{"Config": hideConfig, "ContainerConfig": hideConfig},
	"SystemEvents":    Members{"Action": hideAction, "status": hideAction},
	"SystemDataUsage": Members{"Containers": Each(hideLine), "ContainerUsage": Member("Items", Each(hideLine))},
}
