package inbox

import (
	"fmt"
	"regexp"
	"unicode/utf8"
)

// Limits on a file's tags.
const (
	maxTags     = 32
	maxTagBytes = 1024
)

var tagKey = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// CheckTags says why a file cannot have these tags, if so.
func CheckTags(tags map[string]string) error {
	size := 0
	for key, value := range tags {
		if !tagKey.MatchString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("tag %.64q: a key is letters, digits, '.', '_' and '-', and a value is UTF-8", key)
		}
		size += len(key) + len(value)
	}
	if len(tags) > maxTags || size > maxTagBytes {
		return fmt.Errorf("a file may have %d tags, of %d bytes in all", maxTags, maxTagBytes)
	}
	return nil
}
