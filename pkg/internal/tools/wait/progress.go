package wait

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"example.io/inputmirror/pkg/internal/model/gate"
)

const (
	// holdoutsInLine and holdoutsOnScreen are how many are named while the gate waits. Its end names all of a Tally's.
	holdoutsInLine, holdoutsOnScreen = 5, 15
	// lineInterval keeps a large rollout from filling a log.
	lineInterval = time.Second
)

// Progress shows how far a gate is. On a terminal it redraws a table, and elsewhere it prints a line for each change.
type Progress struct {
	Out io.Writer
	// Size returns that of the terminal. It is nil if Out is none.
	Size func() (width, height int)

	// headline and holdouts are the latest state.
	headline string
	holdouts []gate.Holdout
	left     int
	// shown is the last line, and drawn the number of rows on the screen.
	shown   string
	shownAt time.Time
	drawn   int
}

func summary(t *gate.Tally, o *Options) string {
	if t.Total == 0 {
		where := "namespace " + o.Namespace
		if o.Namespace == "" {
			where = "any namespace"
		}
		return strings.Join(append([]string{"no mirror in " + where + " matches " + o.LabelSelector}, t.Blockers...), "; ")
	}
	text := fmt.Sprintf("%d of %d done", t.Done, t.Total)
	if needed := o.Minimum.Of(t.Total); needed != t.Total {
		text += fmt.Sprintf(", %d needed", needed)
	}
	if t.Failed > 0 {
		text += fmt.Sprintf(", %d failed", t.Failed)
	}
	return strings.Join(append([]string{text}, t.Blockers...), "; ")
}

func (p *Progress) show(t *gate.Tally, o *Options) {
	p.headline, p.holdouts, p.left = summary(t, o), t.Holdouts, t.Total-t.Done
	p.update()
}

func (p *Progress) showError(err error) {
	p.headline, p.holdouts, p.left = err.Error(), nil, 0
	p.update()
}

func (p *Progress) update() {
	if p.Size != nil {
		width, height := p.Size()
		p.draw(min(holdoutsOnScreen, max(height-4, 0)), width)
		return
	}
	// A line that is held back comes with the next Tally, of which there is one each second.
	if line := p.line(); line != p.shown && time.Since(p.shownAt) >= lineInterval {
		p.shown, p.shownAt = line, time.Now()
		_, _ = fmt.Fprintln(p.Out, line)
	}
}

func (p *Progress) line() string {
	var named []string
	for _, h := range p.holdouts[:min(len(p.holdouts), holdoutsInLine)] {
		named = append(named, h.Name+" ("+strings.TrimSuffix(h.Reason+": "+h.Message, ": ")+")")
	}
	if more := p.left - len(named); more > 0 {
		named = append(named, fmt.Sprintf("%d more", more))
	}
	if len(named) == 0 {
		return printable(p.headline)
	}
	return printable(p.headline + "; not done: " + strings.Join(named, ", "))
}

// end leaves the last state in full.
func (p *Progress) end() {
	if p.headline != "" && (p.Size != nil || p.line() != p.shown || len(p.holdouts) > holdoutsInLine) {
		p.draw(gate.MaxHoldouts, 0)
	}
}

// draw replaces what it last drew. It cuts the rows to a width other than 0, since one that wraps could not be erased.
func (p *Progress) draw(holdouts, width int) {
	var table strings.Builder
	table.WriteString(printable(p.headline) + "\n")
	columns := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	shown := p.holdouts[:min(len(p.holdouts), holdouts)]
	for _, h := range shown {
		_, _ = fmt.Fprintf(columns, "  %s\t%s\t%s\n", printable(h.Name), printable(h.Reason), printable(h.Message))
	}
	_ = columns.Flush() // A strings.Builder does not fail.
	if more := p.left - len(shown); more > 0 {
		fmt.Fprintf(&table, "  and %d more\n", more)
	}
	// Each of these moves up a row, and erases it.
	screen := strings.Repeat("\x1b[A\x1b[2K", p.drawn)
	p.drawn = 0
	for row := range strings.Lines(table.String()) {
		runes := []rune(strings.TrimRight(row, " \n"))
		if width > 0 {
			runes = runes[:min(len(runes), width-1)]
		}
		screen, p.drawn = screen+string(runes)+"\n", p.drawn+1
	}
	_, _ = io.WriteString(p.Out, screen)
}

// printable keeps text from a server from moving the cursor or beginning a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
