package codec

import (
	"errors"

	"github.com/edged/edged/codec/container"
)

// Version is the newest version of the stream. Decode reads it and all earlier
// ones. Encode writes the oldest that holds what a file needs.
const Version = container.Version

// RouteBytes is the route of a file that travels as its own bytes.
const RouteBytes = "bytes"

// ErrInternal is a panic that was caught. The file can still go as its own bytes.
var ErrInternal = errors.New("internal fault")

// The ways in which Decode refuses a stream.
var (
	// ErrUnknownModel asks for the file to be coded with the embedded model.
	ErrUnknownModel = errors.New("the file was coded with a model that this node does not have")
	// ErrUnknownReference asks for the file to be coded without a reference.
	ErrUnknownReference = errors.New("the file was coded against a reference that this node cannot use")
	// ErrTooLarge asks for the file to be sent as its own bytes.
	ErrTooLarge = errors.New("the file is too large to rebuild here")
	// ErrCorrupt says that no encoder of this version made the stream.
	ErrCorrupt = errors.New("the coded stream is damaged")
)
