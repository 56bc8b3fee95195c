package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Passphrase reads the passphrase file, or else the systemd credential "passphrase".
// It returns nil if there is neither.
func (c Config) Passphrase() ([]byte, error) {
	credentials := os.Getenv("CREDENTIALS_DIRECTORY")
	if c.PassphraseFile != "" || credentials == "" {
		return ReadPassphrase(c.PassphraseFile)
	}
	passphrase, err := ReadPassphrase(filepath.Join(credentials, "passphrase"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return passphrase, err
}

// ReadPassphrase returns the passphrase in file, without the line end that editors
// add. It returns nil if file is "".
func ReadPassphrase(file string) ([]byte, error) {
	if file == "" {
		return nil, nil
	}
	data, err := ReadText(file)
	if err != nil {
		return nil, fmt.Errorf("read the passphrase: %w", err)
	}
	data = bytes.TrimRight(data, "\r\n")
	if len(data) == 0 {
		return nil, fmt.Errorf("the passphrase file %s is empty; write the passphrase into it", file)
	}
	return data, nil
}
