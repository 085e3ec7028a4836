//go:build linux

package e2e

import (
	"bytes"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// A page is one Markdown file of the manual.
type page struct {
	sections map[string][]block // By the heading's anchor.
	links    []string
}

// A block is fenced code. SaveAs is the file that the text before it names.
type block struct{ language, text, saveAs string }

func (b block) isCommands() bool { return b.language == "sh" || b.language == "console" }

var saveAs = regexp.MustCompile("^Save this as `(.+?)`")

func readPage(name string) (page, error) {
	source, err := os.ReadFile(filepath.Join(checkout, name))
	if err != nil {
		return page{}, err
	}
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))
	p, anchor := page{sections: map[string][]block{}}, ""
	err = ast.Walk(markdown.Parser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			id, _ := node.AttributeString("id")
			anchor = string(id.([]byte))
			p.sections[anchor] = nil
		case *ast.FencedCodeBlock:
			b := block{language: string(node.Language(source)), text: string(node.Lines().Value(source))}
			if named := saveAs.FindSubmatch(node.PreviousSibling().Lines().Value(source)); named != nil {
				b.saveAs = string(named[1])
			}
			p.sections[anchor] = append(p.sections[anchor], b)
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		}
		return ast.WalkContinue, nil
	})
	return p, err
}

func readManual(t *testing.T) map[string]page {
	t.Helper()
	pages := map[string]page{}
	for _, pattern := range []string{"*.md", "bench/*.md", "docs/*.md", "docs/*/*.md", "examples/*/*.md"} {
		names, err := fs.Glob(os.DirFS(checkout), pattern)
		require.NoError(t, err)
		for _, name := range names {
			pages[name], err = readPage(name)
			require.NoError(t, err)
		}
	}
	return pages
}

func TestLinksAndIndex(t *testing.T) {
	const index = "docs/README.md"
	pages, linked, indexed := readManual(t), map[string]bool{"README.md": true}, map[string]bool{index: true}
	for name, p := range pages {
		for _, link := range p.links {
			to, err := url.Parse(link)
			require.NoError(t, err)
			if to.Host != "" {
				continue
			}
			target := name
			if to.Path != "" {
				target = path.Join(path.Dir(name), to.Path)
			}
			linked[target] = true
			indexed[target] = indexed[target] || name == index
			_, err = os.Stat(filepath.Join(checkout, target))
			if _, found := pages[target].sections[to.Fragment]; err != nil || to.Fragment != "" && !found {
				t.Errorf("%s links to %s, which is not there", name, link)
			}
		}
	}
	for name := range pages {
		if !linked[name] && !strings.HasPrefix(name, "examples/") {
			t.Errorf("no page links to %s", name)
		}
		if !indexed[name] && strings.HasPrefix(name, "docs/") {
			t.Errorf("%s does not list %s", index, name)
		}
	}
}

func TestEveryShownCommandIsRun(t *testing.T) {
	var scripts bytes.Buffer
	files, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	for _, file := range append(files, "testdata/not-run.txt") {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		scripts.Write(content)
	}
	for name, p := range readManual(t) {
		for anchor, blocks := range p.sections {
			listed := regexp.MustCompile(`(?m)^(\[\w+\] )?(manual )?(` + regexp.QuoteMeta(name+":"+anchor) + `|` + regexp.QuoteMeta(name) + `)\s`)
			for _, b := range blocks {
				if b.isCommands() && !listed.Match(scripts.Bytes()) {
					t.Errorf("no script has `manual %s:%s`; add that, or a reason to testdata/not-run.txt", name, anchor)
				}
			}
		}
	}
}
