// Package report writes one self-contained HTML page of text, tables, images
// and plots. The page has no scripts and loads nothing, and all text is escaped.
package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/png"
	"io"
)

//go:embed page.html
var source string

// Page is a report under construction. Its parts appear in the order in which they are added.
type Page struct {
	title, finding string
	terms          []term
	blocks         []block
}

// block is one part of a page: exactly one field is set.
type block struct {
	Heading, Text string
	Entry         *term
	Table         *Table
	Figures       []Figure
}

type term struct{ Name, Meaning string }

// New starts a page that opens with its finding, which is one sentence.
func New(title, finding string) *Page { return &Page{title: title, finding: finding} }

// Define adds a term to the glossary at the page's end.
func (p *Page) Define(name, meaning string) { p.terms = append(p.terms, term{name, meaning}) }

// The meanings of terms that several reports use.
const (
	PSNR         = "Peak signal-to-noise ratio: how near an image is to the original. At 20 dB it is badly blurred, and from 40 dB it looks the same."
	SSIM         = "Structural similarity to the original, from 0 for none to 1 for the same image."
	BitErrorRate = "The share of the samples' bits that differ from the original's."
	Entropy      = "How evenly the 256 sample values occur, in bits. Random bytes come near 8."
	Correlation  = "How well a sample predicts its neighbour: near 1 in a photograph, and 0 in noise."
)

// Heading starts a section.
func (p *Page) Heading(text string) { p.blocks = append(p.blocks, block{Heading: text}) }

// Text adds a paragraph.
func (p *Page) Text(text string) { p.blocks = append(p.blocks, block{Text: text}) }

// Entry adds a paragraph under a name.
func (p *Page) Entry(name, text string) { p.blocks = append(p.blocks, block{Entry: &term{name, text}}) }

// Table adds a table and returns it, for the caller to fill.
func (p *Page) Table(columns ...string) *Table {
	t := &Table{Columns: columns}
	p.blocks = append(p.blocks, block{Table: t})
	return t
}

// Figures adds a row of figures of equal width.
func (p *Page) Figures(row ...Figure) { p.blocks = append(p.blocks, block{Figures: row}) }

// Write renders the page. A figure that cannot be drawn fails it.
func (p *Page) Write(w io.Writer) error {
	page, err := template.New("page").Parse(source)
	if err != nil {
		return err
	}
	return page.Execute(w, map[string]any{"Title": p.title, "Finding": p.finding, "Blocks": p.blocks, "Terms": p.terms})
}

// Table is a grid whose first column names the rows.
type Table struct {
	Columns []string
	Rows    [][]Cell
}

// Cell is the text of a table's cell. Good and Bad mark it as having passed or failed a test.
type Cell struct {
	Text      string
	Good, Bad bool
}

// Judged returns a cell that is marked as good or bad.
func Judged(text string, good bool) Cell { return Cell{text, good, !good} }

// Row adds a row. A value that is not a [Cell] is printed as by [fmt.Sprint].
func (t *Table) Row(values ...any) {
	row := make([]Cell, len(values))
	for i, v := range values {
		cell, ok := v.(Cell)
		if !ok {
			cell.Text = fmt.Sprint(v)
		}
		row[i] = cell
	}
	t.Rows = append(t.Rows, row)
}

// Figure is a picture with a caption. It is drawn when the page is written.
// One with a caption alone holds a place in a row.
type Figure struct {
	Caption string
	Plot    bool // its caption is drawn into it, as a title
	Wide    bool // it needs all of a phone's width
	Bad     bool // as in a Cell
	draw    func() (image.Image, error)
}

// Image returns a figure that holds m at full size. Shrink a large image first.
func Image(caption string, m image.Image) Figure {
	return Figure{Caption: caption, draw: func() (image.Image, error) { return m, nil }}
}

// URL returns the picture as a data URL, for the page's template.
func (f Figure) URL() (template.URL, error) {
	if f.draw == nil {
		return "", nil
	}
	var file bytes.Buffer
	m, err := f.draw()
	if err == nil {
		err = png.Encode(&file, m)
	}
	if err != nil {
		return "", fmt.Errorf("drawing %q: %w", f.Caption, err)
	}
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes())), nil //nolint:gosec // base64 holds no markup
}
