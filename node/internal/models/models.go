// Package models keeps the site models that the operator has added to a node.
package models

import (
	"fmt"
	"sync"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/storage/db"
)

var bucket = db.Kept("models") // by ID

// A Store finds models by ID. It is safe for concurrent use.
type Store struct {
	db *db.DB

	mu     sync.Mutex
	parsed map[codec.ModelID]*codec.Model // those that Get has been asked for
}

// New returns the store in d.
func New(d *db.DB) *Store {
	return &Store{db: d, parsed: map[codec.ModelID]*codec.Model{}}
}

// Add checks and keeps a model file.
func (s *Store) Add(data []byte) (codec.ModelID, error) {
	m, err := codec.ParseModel(data)
	if err != nil {
		return codec.ModelID{}, err
	}
	id := m.ID()
	err = s.db.Update(func(tx *db.Tx) error {
		tx.Put(bucket, id[:], data)
		return nil
	})
	if err != nil {
		return id, fmt.Errorf("storing the model: %w", err)
	}
	return id, nil
}

// List returns the IDs of the added models.
func (s *Store) List() (ids []codec.ModelID, err error) {
	err = s.db.View(func(tx *db.Tx) error {
		for id := range tx.Scan(bucket, nil) {
			ids = append(ids, codec.ModelID(id))
		}
		return nil
	})
	return ids, err
}

// Get returns an added model, or nil if it is not there or cannot be read.
func (s *Store) Get(id codec.ModelID) *codec.Model {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.parsed[id]; m != nil {
		return m
	}
	var m *codec.Model
	err := s.db.View(func(tx *db.Tx) (err error) {
		m, err = codec.ParseModel(tx.Get(bucket, id[:]))
		return err
	})
	if err != nil {
		return nil
	}
	s.parsed[id] = m
	return m
}
