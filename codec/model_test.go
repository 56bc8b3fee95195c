package codec_test

import (
	"testing"

	"github.com/edged/edged/codec"
)

func TestEmbeddedModelHasTheIDOfItsFile(t *testing.T) {
	m, err := codec.ParseModel(codec.Embedded().Bytes())
	if err != nil {
		t.Fatal(err)
	}
	if codec.Embedded().ID() != m.ID() {
		t.Errorf("model.go says %v, and the file's ID is %v", codec.Embedded().ID(), m.ID())
	}
}
