package codec

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"

	"github.com/edged/edged/codec/internal/autoencoder"
	"github.com/edged/edged/codec/internal/entropy"
	"github.com/edged/edged/codec/internal/pairs"
	"github.com/edged/edged/codec/internal/residual"
	"github.com/edged/edged/internal/nn"
)

// A model file is modelMagic, a version byte, and then the weights as
// little-endian integers in the order of Weights.fields.
const (
	modelMagic   = "edged model\n"
	modelVersion = 1
)

//go:embed embedded.model
var embeddedFile []byte

// A ModelID is the start of the SHA-256 of a model's file.
type ModelID [8]byte

func (id ModelID) String() string { return hex.EncodeToString(id[:]) }

// ParseModelID is the inverse of String.
func ParseModelID(s string) (ModelID, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != len(ModelID{}) {
		return ModelID{}, fmt.Errorf("%q is not a model ID, which has 16 hex digits", s)
	}
	return ModelID(b), nil
}

// Weights are what training makes.
type Weights struct {
	Autoencoder autoencoder.Weights
	Residual    [residual.Stages]residual.Weights
}

// NewWeights returns zeros in the shape of a model.
func NewWeights() *Weights {
	w := new(Weights)
	shape := func(layers []nn.Layer, widths ...int) {
		for i := range layers {
			in, out := widths[i], widths[i+1]
			layers[i] = nn.Layer{In: in, Out: out, ReLU: true, Weights: make([]int16, in*out), Bias: make([]int32, out)}
		}
	}
	shape(w.Autoencoder[:], autoencoder.Widths[:]...)
	for i := range w.Residual {
		stage := &w.Residual[i]
		shape(stage.Layers[:], residual.Widths[:]...)
		stage.Layers[len(stage.Layers)-1].ReLU = false
		stage.Tables = make([]entropy.Table, residual.Contexts)
	}
	return w
}

// fields lists what a file holds, in order.
func (w *Weights) fields() (fields []any) {
	add := func(layers []nn.Layer) {
		for i := range layers {
			fields = append(fields, &layers[i].Shift, layers[i].Weights, layers[i].Bias)
		}
	}
	add(w.Autoencoder[:])
	for i := range w.Residual {
		add(w.Residual[i].Layers[:])
		for context := range w.Residual[i].Tables {
			fields = append(fields, w.Residual[i].Tables[context][:])
		}
	}
	return fields
}

// Model checks the weights and returns them as a model.
func (w *Weights) Model() (*Model, error) {
	file := append([]byte(modelMagic), modelVersion)
	for _, field := range w.fields() {
		file = must(binary.Append(file, binary.LittleEndian, field))
	}
	return ParseModel(file)
}

// A Model is an autoencoder and the residual's nets, ready for use.
type Model struct {
	file        []byte
	id          ModelID
	autoencoder *autoencoder.Model
	residual    *residual.Model
}

// Embedded returns the model that every node has.
func Embedded() *Model { return embedded }

// A picture that its reference predicts needs only the model's ID. Hashing and
// reading the file would take a small board a third as long as coding that picture.
var embedded = func() *Model {
	nets := sync.OnceValues(func() (*autoencoder.Model, *residual.Model) {
		w := must(parseWeights(embeddedFile))
		return must(autoencoder.NewModel(&w.Autoencoder)), must(residual.NewModel(&w.Residual))
	})
	return &Model{
		file: embeddedFile, id: ModelID{0x4e, 0x44, 0x02, 0x08, 0xb9, 0xa1, 0x10, 0xa7},
		autoencoder: autoencoder.Deferred(func() *autoencoder.Model { m, _ := nets(); return m }),
		residual:    residual.Deferred(func() *residual.Model { _, m := nets(); return m }),
	}
}()

// ParseModel reads a model's file, which it keeps.
func ParseModel(file []byte) (*Model, error) {
	w, err := parseWeights(file)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(file)
	m := &Model{file: file, id: ModelID(sum[:len(ModelID{})])}
	if m.autoencoder, err = autoencoder.NewModel(&w.Autoencoder); err == nil {
		m.residual, err = residual.NewModel(&w.Residual)
	}
	if err != nil {
		return nil, fmt.Errorf("the model file is damaged: %w", err)
	}
	return m, nil
}

func parseWeights(file []byte) (*Weights, error) {
	data, ok := bytes.CutPrefix(file, []byte(modelMagic))
	if !ok || len(data) == 0 {
		return nil, errors.New(`this is not a model file: "edgectl model train" makes one`)
	}
	if data[0] != modelVersion {
		return nil, fmt.Errorf("the model file has version %d, and this edged reads version %d", data[0], modelVersion)
	}
	w, data := NewWeights(), data[1:]
	for _, field := range w.fields() {
		n, err := decodeField(data, field)
		if err != nil {
			return nil, errors.New("the model file is cut short")
		}
		data = data[n:]
	}
	if len(data) > 0 {
		return nil, errors.New("the model file has data after its end")
	}
	return w, nil
}

// decodeField is binary.Decode, but quick for the long slices.
func decodeField(data []byte, field any) (int, error) {
	switch to := field.(type) {
	case []int16:
		return pairs.Decode(data, to)
	case []uint16:
		return pairs.Decode(data, to)
	}
	return binary.Decode(data, binary.LittleEndian, field)
}

// ID names the model.
func (m *Model) ID() ModelID { return m.id }

// Bytes returns the model's file.
func (m *Model) Bytes() []byte { return m.file }

// Weights returns a copy of the model's weights, to train on from.
func (m *Model) Weights() *Weights { return must(parseWeights(m.file)) }
