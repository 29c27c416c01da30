package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// drawChart shows how many times better than the stored design this server and the limit are.
// It draws the rows that give their unit in brackets. The others only explain those.
func drawChart(results *table) []byte {
	const left, width, rowHeight, top = 230, 440, 38, 54
	rows := slices.DeleteFunc(slices.Clone(results.rows), func(row string) bool { return !strings.Contains(row, " (") })
	longest := 1.0
	for _, row := range rows {
		for _, design := range []string{ours, limit} {
			if advantage := results.advantage(row, design, stored); !math.IsNaN(advantage) {
				longest = max(longest, advantage)
			}
		}
	}
	height := top + rowHeight*len(rows)
	svg := fmt.Appendf(
		nil,
		`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 730 %d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="10" y="24" font-size="15">Times better than a stored CRD: `+
			`<tspan fill="#1f6feb">InputMirror</tspan>, and <tspan fill="#6e7781">the limit</tspan></text>
`,
		height,
	)
	for i, row := range rows {
		y := top + i*rowHeight
		title, _, _ := strings.Cut(row, " (")
		svg = fmt.Appendf(svg,
			"<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", left-8, y+10, html.EscapeString(title))
		for j, bar := range []struct{ design, color string }{{ours, "#1f6feb"}, {limit, "#afb8c1"}} {
			if advantage := results.advantage(row, bar.design, stored); !math.IsNaN(advantage) {
				length := width * advantage / longest
				svg = fmt.Appendf(svg,
					"<rect x=\"%d\" y=\"%d\" width=\"%.0f\" height=\"14\" fill=\"%s\"/><text x=\"%.0f\" y=\"%d\">%.1f×</text>\n",
					left, y-9+15*j, length, bar.color, left+length+5, y+3+15*j, advantage)
			}
		}
	}
	return append(svg, "</svg>\n"...)
}
