package main

import (
	"bytes"
	"context"
	"fmt"
	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
)

func cpu() time.Duration {
	var r syscall.Rusage
	syscall.Getrusage(0, &r)
	return time.Duration(r.Utime.Nano() + r.Stime.Nano())
}
func must(e error) {
	if e != nil {
		panic(e)
	}
}
func trip(b []byte, ref *codec.Reference, learn bool, e, d *time.Duration) (int, *codec.Reference) {
	var fr []codec.Frame
	n := 0
	t := cpu()
	r, err := codec.Encode(context.Background(), container.InMemory(b), codec.EncodeOptions{Reference: ref, Learn: learn}, func(f codec.Frame) error { fr = append(fr, f); n += len(f.Data); return nil })
	must(err)
	r.Close()
	*e += cpu() - t
	if os.Getenv("NODEC") != "" {
		return n, r.Next
	}
	var out bytes.Buffer
	t = cpu()
	r2, err := codec.Decode(context.Background(), &out, func() (f codec.Frame, _ error) { f, fr = fr[0], fr[1:]; return }, codec.DecodeOptions{Learn: learn, References: func(codec.ReferenceID) *codec.Reference { return ref }})
	must(err)
	*d += cpu() - t
	if !bytes.Equal(out.Bytes(), b) || (r.Next == nil) != (r2.Next == nil) || r.Next != nil && r.Next.ID() != r2.Next.ID() {
		panic("mismatch")
	}
	return n, r.Next
}
func main() {
	if p := os.Getenv("PROF"); p != "" {
		f, _ := os.Create(p)
		pprof.StartCPUProfile(f)
		defer pprof.StopCPUProfile()
	}
	for _, name := range os.Args[1:] {
		var lists [][]string
		for _, n := range strings.Split(name, "+") {
			l, _ := filepath.Glob("/work/shared/corpus/sequences/*/*" + n + "*/*")
			lists = append(lists, l)
		}
		var fs []string
		for i := range 100 {
			for _, l := range lists {
				if i < len(l) {
					fs = append(fs, l[i])
				}
			}
		}
		var ref *codec.Reference
		var e, d, e0, d0 time.Duration
		tot, tot0 := 0, 0
		for _, f := range fs {
			b, _ := os.ReadFile(f)
			n, next := trip(b, ref, true, &e, &d)
			if next != nil {
				ref = next
			}
			tot += n
			if os.Getenv("V") != "" {
				fmt.Print(n, " ")
			}
			if os.Getenv("NODEC") == "" && os.Getenv("PROF") == "" {
				n, _ = trip(b, nil, false, &e0, &d0)
				tot0 += n
			}
		}
		t := cpu()
		m, _ := ref.MarshalBinary()
		mt := cpu() - t
		_, err := codec.ParseReference(m)
		must(err)
		fmt.Printf("%-12s wire %d  ratio %.3f  speed enc %.2f dec %.2f (%dms)  ref %dK stored %dK in %dms\n", name, tot*1003/1000+600*len(fs), float64(tot)/float64(tot0), float64(e0)/float64(e), float64(d0)/float64(d), d.Milliseconds(), ref.Size()>>10, len(m)>>10, mt.Milliseconds())
	}
}
