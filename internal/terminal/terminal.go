// Package terminal makes other people's text safe to print.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes whatever a terminal would obey instead of showing: peers choose file names.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
