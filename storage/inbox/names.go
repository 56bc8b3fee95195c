package inbox

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on a path in the inbox. macOS allows 1,024 bytes, the data folder included.
const (
	maxName         = 255
	maxPortableName = 100
	maxFolders      = 512 // bytes of all the folders' names
	maxExtension    = 16
)

// safePath returns the parts of the path where a peer's file belongs, which no
// name can lead out of the peer's folder. Portable parts suit any file system.
func safePath(peer, name string, portable bool) []string {
	given := slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." })
	if len(given) == 0 {
		given = []string{"unnamed"}
	}
	parts := []string{safeName(peer, portable)}
	length := 0
	for _, folder := range given[:len(given)-1] {
		folder = safeName(folder, portable)
		if length += len(folder) + 1; length > maxFolders {
			break
		}
		parts = append(parts, folder)
	}
	return append(parts, safeName(given[len(given)-1], portable))
}

func safeName(name string, portable bool) string {
	if strings.Trim(name, ".") == "" {
		return strings.Repeat("_", min(max(len(name), 1), maxPortableName))
	}
	if !portable {
		return fit(escape(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) }), "", maxName)
	}
	name = fit(escape(name, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"*/:<>?\|`, r) }), "", maxPortableName)
	if trimmed := strings.TrimRight(name, ". "); trimmed != name {
		return trimmed + "_"
	}
	return name
}

// ValidName returns name with its bytes that are not UTF-8 written as the inbox would store them.
func ValidName(name string) string { return escape(name, func(rune) bool { return false }) }

// escape writes as %XX the bytes that are not UTF-8 or belong to an unsafe rune.
func escape(s string, unsafe func(rune) bool) string {
	var b strings.Builder
	for s != "" {
		r, n := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && n == 1 || unsafe(r) {
			for _, c := range []byte(s[:n]) {
				fmt.Fprintf(&b, "%%%02X", c)
			}
		} else {
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return b.String()
}

// numbered turns IMG_0001.JPG into IMG_0001~57.JPG.
func numbered(name string, n uint64) string {
	return fit(name, "~"+strconv.FormatUint(n, 10), maxName)
}

// fit puts mark before name's extension, and shortens the stem to stay within limit bytes.
func fit(name, mark string, limit int) string {
	extension := path.Ext(name)
	if len(extension) > maxExtension || extension == name {
		extension = ""
	}
	stem := strings.TrimSuffix(name, extension)
	if room := limit - len(mark) - len(extension); len(stem) > room {
		stem = strings.ToValidUTF8(stem[:room], "")
	}
	return stem + mark + extension
}
