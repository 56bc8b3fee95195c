package manifest

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestAnyNameComesBackInOrder(t *testing.T) {
	want := []Entry{{"ct/ two  spaces", [32]byte{1}}, {"ct/a\nb", [32]byte{2}}, {`ct/a\nb`, [32]byte{3}}, {"ct/sub/é\r", [32]byte{4}}}
	text, err := Format([]Entry{want[3], want[1], want[0], want[2]})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Read("ct.sha256", bytes.NewReader(text)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestMalformedManifestsAreRefused(t *testing.T) {
	sum := strings.Repeat("ab", 32)
	for _, text := range []string{"", "\n", sum, sum[2:] + "  ct/a", sum + "  other/a", sum + "  ct/../a", sum + "  ct/", sum + " ct/a"} {
		if _, err := Read("ct.sha256", strings.NewReader(text)); err == nil {
			t.Errorf("%q passed", text)
		}
	}
	if _, err := Format([]Entry{{Name: strings.Repeat("a", MaxSize)}}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a manifest past the limit: %v", err)
	}
}
