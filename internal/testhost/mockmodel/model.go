// Package mockmodel is a mock of the model APIs of Anthropic, OpenAI and Google, for real agent programs to talk to.
//
// Given a prompt with RUN{COMMAND}, it has the agent run COMMAND with its shell tool, and then answers Done.
package mockmodel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
)

// Done is the model's last word.
const Done = "The job is done."

var (
	order = regexp.MustCompile(`RUN\{(.*?)\}`)
	// shellTool finds the tool among those that a request offers.
	shellTool = regexp.MustCompile(`"name": ?"(Bash|bash|exec|run_shell_command)"`)
	hasResult = regexp.MustCompile(`"(tool_result|custom_tool_call_output|functionResponse)"`)
)

// turn is what the model does next: call tool with arguments, or without a tool say Done.
type turn struct{ tool, arguments string }

func nextTurn(request []byte) turn {
	tool, command := shellTool.FindSubmatch(request), order.FindSubmatch(request)
	if tool == nil || command == nil || hasResult.Match(request) {
		return turn{}
	}
	if name := string(tool[1]); name != "exec" { // The command is still escaped for JSON.
		return turn{name, fmt.Sprintf(`{"command":"%s","description":"The job"}`, command[1])}
	}
	return turn{"exec", fmt.Sprintf(`text(await tools.exec_command({cmd: "%s"}))`, command[1])} // Codex takes JavaScript.
}

// Handler calls seen with each request for a completion, and its key.
func Handler(seen func(key string, body []byte)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A request that was cut short gets an answer that nobody reads.
		var events []string
		switch next := nextTurn(body); {
		case r.Header.Get("Upgrade") != "": // Codex then falls back to plain requests.
			w.WriteHeader(http.StatusUpgradeRequired)
			return
		case strings.HasSuffix(r.URL.Path, "/messages"):
			events = next.anthropic()
		case strings.HasSuffix(r.URL.Path, "/responses"):
			events = next.openAI()
		case strings.HasSuffix(r.URL.Path, ":streamGenerateContent"):
			events = next.google()
		default:
			http.NotFound(w, r)
			return
		}
		seen(r.Header.Get("X-Api-Key")+r.Header.Get("X-Goog-Api-Key")+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), bytes.TrimSpace(body))
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			var named struct{ Type string }
			if json.Unmarshal([]byte(event), &named) == nil && named.Type != "" {
				fmt.Fprintf(w, "event: %s\n", named.Type)
			}
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
	})
}

func (t turn) anthropic() []string {
	block, delta, reason := `{"type":"text","text":""}`, fmt.Sprintf(`{"type":"text_delta","text":%q}`, Done), "end_turn"
	if t.tool != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_1","name":%q,"input":{}}`, t.tool)
		delta, reason = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, t.arguments), "tool_use"
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + reason + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + reason + `"},"usage":{"output_tokens":1}}`,
		`{"type":"message_stop"}`,
	}
}

func (t turn) openAI() []string {
	item := fmt.Sprintf(`{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":%q}]}`, Done)
	if t.tool != "" {
		item = fmt.Sprintf(`{"type":"custom_tool_call","call_id":"call_1","namespace":"functions","name":%q,"input":%q}`, t.tool, t.arguments)
	}
	return []string{
		`{"type":"response.created","response":{"id":"resp_1"}}`,
		`{"type":"response.output_item.done","item":` + item + `}`,
		`{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}}`,
	}
}

func (t turn) google() []string {
	part := fmt.Sprintf(`{"text":%q}`, Done)
	if t.tool != "" {
		part = fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, t.tool, t.arguments)
	}
	return []string{`{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}],"usageMetadata":{"totalTokenCount":2}}`}
}
