package delivery

import (
	"bytes"
	"flag"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/crypto/identity"
	"github.com/edged/edged/crypto/seal"
	peerv1 "github.com/edged/edged/proto/edged/peer/v1"
)

var record = flag.String("record", "", "write this version's sealed transfers to testdata/`NAME`")

// Each folder in testdata holds one parcel for each route, as a version sealed
// it. Such a parcel can wait in a relay while its receiver is upgraded.
var goldenRoutes = map[string]string{
	"pnm": "colour.ppm", "png": "alpha.png", "bmp": "few-colours.bmp", "tiff": "lzw.tif",
	"jpeg": "baseline.jpg", "dicom": "signed.dcm", "bytes": "readings.txt",
}

func TestSealedTransfersOfEachVersionStillOpen(t *testing.T) {
	sender, v := identity.FromSeed([32]byte{1}), vectors{t: t}
	key, err := seal.NewPrivateKey(identity.FromSeed([32]byte{2}), 1, seal.SecretFrom([32]byte{3}))
	v.must(err)
	versions, _ := filepath.Glob("testdata/v[0-9]*")
	if *record != "" {
		versions = []string{filepath.Join("testdata", *record)}
		v.must(os.Mkdir(versions[0], 0o750))
	}
	if len(versions) == 0 {
		t.Fatal("testdata is empty")
	}
	for _, version := range versions {
		for route, name := range goldenRoutes {
			t.Run(filepath.Base(version)+" "+route, func(t *testing.T) {
				v, path := vectors{t: t}, filepath.Join(version, route+".parcel")
				want, err := os.ReadFile("../../codec/testdata/golden/" + name)
				v.must(err)
				if *record != "" {
					v.must(os.WriteFile(path, marshal(sealWhole(v, sender, key.Public(), want)), 0o600))
				}
				stored, err := os.ReadFile(path)
				v.must(err)
				parcel := new(peerv1.Parcel)
				v.parse(stored, parcel)
				if got, by := openWhole(v, sender.ID(), key, parcel); !bytes.Equal(got, want) || by != route {
					t.Errorf("%d bytes came by %s, and are not %s", len(got), by, name)
				}
			})
		}
	}
}

func sectionOf(b []byte) *io.SectionReader {
	return container.InMemory(b)
}

func sealWhole(v vectors, sender *identity.Key, to *seal.PublicKey, file []byte) *peerv1.Parcel {
	scope, public := Scope{From: sender.ID(), To: to.Owner().ID(), Transfer: TransferID{4, 5}}, sender.Public()
	encapsulation, context, err := seal.NewSender(to, scope.From, scope.Transfer.bytes())
	v.must(err)
	parcel := &peerv1.Parcel{Opening: &peerv1.Opening{Transfer: scope.Transfer.proto(), Encapsulation: encapsulation}}
	add := func(part *peerv1.Part) error {
		sealed, err := context.Seal(marshal(part))
		parcel.Parts = append(parcel.Parts, sealed)
		return err
	}
	bound := scope.bind(encapsulation)
	header := sign(sender, headerLabel, bound, &peerv1.Header{Identity: public[:], ReplyKey: make([]byte, seal.SecretSize), Size: uint64(len(file))})
	v.must(add(&peerv1.Part{Body: &peerv1.Part_Header{Header: header}}))
	result, err := codec.Encode(v.t.Context(), sectionOf(file), codec.EncodeOptions{}, func(f codec.Frame) error {
		if f.Kind == codec.KindLatent {
			context.Scramble(f.Data)
		}
		return add(&peerv1.Part{Body: &peerv1.Part_Frame{Frame: &peerv1.Frame{Kind: uint32(f.Kind), Data: f.Data}}})
	})
	v.must(err)
	challenge := make([]byte, challengeSize)
	m, err := measureFile(result, sectionOf(file), challenge)
	v.must(err)
	trailer := sign(sender, trailerLabel, bound.with(header.GetBody()), &peerv1.Trailer{Digest: m.digest, Challenge: challenge})
	v.must(add(&peerv1.Part{Body: &peerv1.Part_Trailer{Trailer: trailer}}))
	return parcel
}

func openWhole(v vectors, from identity.ID, key *seal.PrivateKey, parcel *peerv1.Parcel) (file []byte, route string) {
	parts := parcel.GetParts()
	o, err := openSingle(key, from, parcel.GetOpening(), parts[0])
	v.must(err)
	next := func() *peerv1.Part {
		parts = parts[1:]
		part, err := o.Next(parts[0])
		v.must(err)
		return part[0]
	}
	var out bytes.Buffer
	result, err := codec.Decode(v.t.Context(), &out, func() (codec.Frame, error) {
		f := next().GetFrame()
		return codec.Frame{Kind: codec.Kind(f.GetKind()), Data: f.GetData()}, nil
	}, codec.DecodeOptions{})
	v.must(err)
	trailer, err := o.Trailer(next().GetTrailer())
	v.must(err)
	m, err := measureFile(result, sectionOf(out.Bytes()), trailer.GetChallenge())
	if v.must(err); !bytes.Equal(m.digest, trailer.GetDigest()) {
		v.t.Error("the digest differs")
	}
	return out.Bytes(), result.Route
}
