package db

import (
	"bytes"
	"encoding/json"
	"sync/atomic"
)

// A JSON encodes and decodes a small record that is read again for each file. It remembers
// the last one, and so seldom has to decode. Callers must not change what a T points to.
type JSON[T any] struct{ last atomic.Pointer[decoded[T]] }

type decoded[T any] struct {
	text  []byte
	value T
}

// Decode returns the record in text, and whether there is one.
func (j *JSON[T]) Decode(text []byte) (value T, ok bool) {
	if last := j.last.Load(); last != nil && bytes.Equal(last.text, text) {
		return last.value, true
	}
	if ok = json.Unmarshal(text, &value) == nil; ok {
		j.last.Store(&decoded[T]{text, value})
	}
	return value, ok
}

// Encode returns a record's text. A T must hold nothing that JSON would change or refuse.
func (j *JSON[T]) Encode(value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	j.last.Store(&decoded[T]{text, value})
	return text
}
