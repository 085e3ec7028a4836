package cli

import (
	"bytes"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"

	"bulkhead/internal/api"
)

func TestMarkdownKeepsTextAsTextAndFitsAPullRequest(t *testing.T) {
	var report api.Report
	for range 1000 {
		for _, text := range []string{"![x](http://a/PAYLOAD)", "`` ` <img src=PAYLOAD> `", "a | @PAYLOAD", `a \| <b>PAYLOAD</b> \\| PAYLOAD`, "a\n\n# PAYLOAD", `PAYLOAD\`} {
			report.Files = append(report.Files, api.FileChange{Path: text})
			report.Commands = append(report.Commands, api.Command{Line: text})
		}
	}
	var markdown, page bytes.Buffer
	showMarkdown(&markdown, report)
	assert.Less(t, markdown.Len(), 3*markdownTableSize)
	assert.NoError(t, goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe())).Convert(markdown.Bytes(), &page))
	assert.Contains(t, page.String(), "<td><code>a | @PAYLOAD</code></td>")
	assert.NotContains(t, regexp.MustCompile(`<code>[^<]*</code>`).ReplaceAllString(page.String(), ""), "PAYLOAD")
}
