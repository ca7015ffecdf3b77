package e2e

import (
	"flag"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "draw the README's picture again")

// checkPicture holds a picture to the output that it shows, which it keeps whole as its description.
func checkPicture(t *testing.T, path, output string) {
	t.Helper()
	picture, _ := os.ReadFile(filepath.Join(root, path)) // A missing one is out of date.
	_, shown, _ := strings.Cut(string(picture), "<desc>")
	shown, _, _ = strings.Cut(shown, "</desc>")
	shown = html.UnescapeString(shown)
	switch {
	case lasting(shown) == lasting(output) && string(picture) == draw(shown):
	case *update:
		check(t, os.WriteFile(filepath.Join(root, path), []byte(draw(output)), 0o644))
	default:
		t.Errorf("%s is out of date: run make generate. It should show:\n%s", path, output)
	}
}

// lasting leaves out generated names, and the padding and the cuts that follow from their lengths.
func lasting(output string) string {
	output = regexp.MustCompile(`my-superapp-[-a-z0-9]+`).ReplaceAllString(output, "NAME")
	output = regexp.MustCompile(` +`).ReplaceAllString(output, " ")
	return regexp.MustCompile(`(?m)^(.{80}).*…$`).ReplaceAllString(output, "$1")
}

// draw shows output in a window that wraps the causes, and cuts the tree's rows.
func draw(output string) string {
	const columns, cell, lineHeight, margin = 104, 8, 18, 16
	causes, tree, _ := strings.Cut(strings.TrimSpace(output), "\n\n")
	var lines []string
	for line := range strings.SplitSeq(causes, "\n") {
		for len(line) > columns {
			end := strings.LastIndex(line[:columns], " ")
			lines, line = append(lines, line[:end]), "      "+line[end:]
		}
		lines = append(lines, line)
	}
	for line := range strings.SplitSeq("\n"+tree, "\n") {
		if row := []rune(line); len(row) > columns {
			line = string(row[:columns-1]) + "…"
		}
		lines = append(lines, line)
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="13" fill="#e6edf3">
<desc>%s</desc>
<style>text { white-space: pre } .ready { fill: #56d364 } .waiting { fill: #e3b341 } .failed, .Cause { fill: #ff7b72 }</style>
<rect width="100%%" height="100%%" rx="6" fill="#161b22"/>
`, columns*cell+2*margin, len(lines)*lineHeight+2*margin, html.EscapeString(output))
	state := regexp.MustCompile(`(^|  )(Cause|ready|waiting|failed)\b`)
	for i, line := range lines {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" xml:space=\"preserve\">%s</text>\n", margin, margin+13+i*lineHeight,
			state.ReplaceAllString(html.EscapeString(line), `$1<tspan class="$2">$2</tspan>`))
	}
	return svg.String() + "</svg>\n"
}
