package main

import (
	"fmt"
	"log"
	"math"
	"slices"
	"strconv"
	"strings"
)

// table gathers the figures of several rounds, and shows their medians.
type table struct {
	rows    []string
	figures map[[2]string][]float64
}

func (t *table) add(row, column string, figure float64) {
	log.Printf("%s, %s: %s", column, row, rounded(figure))
	t.put(row, column, figure)
}

// merge takes the medians of another table into one column, with a row for each.
func (t *table) merge(other *table, columns []string, into string) {
	for _, row := range other.rows {
		for _, column := range columns {
			if figure := other.median(row, column); !math.IsNaN(figure) {
				t.put(strings.TrimPrefix(column+": "+row, ours+": "), into, figure)
			}
		}
	}
}

func (t *table) put(row, column string, figure float64) {
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if t.figures == nil {
		t.figures = map[[2]string][]float64{}
	}
	t.figures[[2]string{row, column}] = append(t.figures[[2]string{row, column}], figure)
}

// median is NaN for a figure that was not measured.
func (t *table) median(row, column string) float64 {
	if figures := t.figures[[2]string{row, column}]; figures != nil {
		return percentile(figures, 50)
	}
	return math.NaN()
}

// advantage is how many times better one column is than another.
func (t *table) advantage(row, column, over string) float64 {
	if strings.HasSuffix(row, "(per s)") {
		column, over = over, column
	}
	return t.median(row, over) / t.median(row, column)
}

// ratio is a column that shows an advantage.
type ratio struct{ title, column, over string }

func (t *table) print(columns []string, ratios ...ratio) {
	printRow := func(cells []string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }
	titles := append([]string{""}, columns...)
	for _, r := range ratios {
		titles = append(titles, r.title)
	}
	fmt.Println()
	printRow(titles)
	printRow(slices.Repeat([]string{"---"}, len(titles)))
	for _, row := range t.rows {
		cells := []string{row}
		for _, column := range columns {
			cells = append(cells, rounded(t.median(row, column)))
		}
		for _, r := range ratios {
			cells = append(cells, rounded(t.advantage(row, r.column, r.over)))
		}
		printRow(cells)
	}
}

// rounded keeps about three digits.
func rounded(figure float64) string {
	switch size := math.Abs(figure); {
	case math.IsNaN(size), math.IsInf(size, 0):
		return ""
	case size >= 100, size == 0:
		return strconv.FormatFloat(figure, 'f', 0, 64)
	case size >= 10:
		return strconv.FormatFloat(figure, 'f', 1, 64)
	default:
		return strconv.FormatFloat(figure, 'f', 2, 64)
	}
}
