package seal_test

import (
	"bytes"
	"fmt"
	"log"
	"strings"

	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
)

// A camera seals a frame that only the office can open, and only once.
func Example() {
	camera, office := identity.Generate(), identity.Generate()
	private, err := seal.NewPrivateKey(office, 1, seal.NewSecret())
	if err != nil {
		log.Fatal(err)
	}

	// The camera knows the office's ID, and checks the key against it.
	public, err := seal.ParsePublicKey(private.Public().Bytes(), office.ID())
	if err != nil {
		log.Fatal(err)
	}
	transfer := []byte("transfer 1")
	enc, sender, err := seal.NewSender(public, camera.ID(), transfer)
	if err != nil {
		log.Fatal(err)
	}
	sealed, err := sender.Seal([]byte("a frame"))
	if err != nil {
		log.Fatal(err)
	}

	receiver, err := seal.NewReceiver(private, camera.ID(), transfer, enc)
	if err != nil {
		log.Fatal(err)
	}
	frame, err := receiver.Open(bytes.Clone(sealed))
	fmt.Printf("%s, %v\n", frame, err)
	_, err = receiver.Open(sealed)
	fmt.Println(err)
	// Output:
	// a frame, <nil>
	// the sealed data is damaged or was sealed with another key
}

// Any part of a file at rest can be read without the rest.
func ExampleEncrypt() {
	key := seal.NewSecret()
	var stored bytes.Buffer
	size, err := seal.Encrypt(&stored, strings.NewReader("a queued picture"), key)
	if err != nil {
		log.Fatal(err)
	}

	part := make([]byte, 6)
	if _, err := seal.NewDecrypter(bytes.NewReader(stored.Bytes()), size, key).ReadAt(part, 2); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", part)
	// Output: queued
}
