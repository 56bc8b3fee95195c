package main

import (
	"context"
	"fmt"
	"github.com/edged/edged/codec"
	"github.com/edged/edged/codec/container"
	"github.com/edged/edged/codec/container/jpeg"
	"github.com/edged/edged/codec/internal/scene"
	"os"
	"path/filepath"
	"reflect"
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

var sets = map[string]struct {
	d       string
	n, base int
}{"dash": {"bench/dashboard-eink", 40, 762246}, "lit": {"bench/meter-water-lit", 60, 1006036}, "dark": {"bench/meter-water-dark", 60, 1567044}, "rec": {"bench/trap-reconyx", 10, 1967355}, "peru": {"bench/trap-peru-a", 21, 8240000}, "peru6": {"bench/trap-peru-a", 6, 2354000}, "phen": {"bench/phenocam-duke", 14, 4893142}, "phen4": {"bench/phenocam-duke", 4, 1398000}, "vis": {"bench/vision-target", 50, 2324594}, "dcm": {"bench/dicom-mr-toshiba", 40, 158353}, "dusk": {"train/gauge-dusk", 24, 807100}, "morn": {"train/gauge-morning", 24, 1152648}, "traf": {"train/traffic-highway", 36, 2932289}, "mic": {"train/micro-brightfield", 10, 1011522}}
var sks []scene.Sketch

func main() {
	if p := os.Getenv("PROF"); p != "" {
		f, _ := os.Create(p)
		pprof.StartCPUProfile(f)
		defer pprof.StopCPUProfile()
	}
	for _, name := range strings.Split(os.Args[1], ",") {
		set := sets[name]
		fs, _ := filepath.Glob("/work/shared/corpus/sequences/" + set.d + "/*")
		var s *scene.Scene
		total := set.base / set.n
		var e, d time.Duration
		var nums int64
		for _, f := range fs[:set.n] {
			b, _ := os.ReadFile(f)
			mem := container.NewAllowance(1 << 30)
			var p scene.Picture
			if strings.HasSuffix(f, "jpg") {
				sp := &container.Spectrum{Apart: true, Memory: mem}
				jpeg.Format{}.Split(container.InMemory(b), container.Options{Spectrum: sp}, mem)
				p.Spectrum = sp.Components
			} else {
				_, pp, _ := codec.Split(container.InMemory(b), true, mem)
				p.Raster = pp.Rasters[0]
			}
			if s == nil {
				s = scene.First(p, nil)
				sks = []scene.Sketch{p.Sketch()}
				continue
			}
			way := s.Suggest(p, false)[0]
			t := cpu()
			st, next := s.Encode(p, way, scene.InTurn)
			e += cpu() - t
			n := 0
			for _, x := range st {
				n += len(x)
			}
			total += n
			nums += p.Numbers()
			if os.Getenv("V") != "" {
				al := 0
				codec.Encode(context.Background(), container.InMemory(b), codec.EncodeOptions{}, func(f codec.Frame) error { al += len(f.Data); return nil })
				sk := p.Sketch()
				best, bi := 0, 0
				for i := range sks[:len(sks)-1] {
					if l := sk.Likeness(&sks[i]); l >= best {
						best, bi = l, i
					}
				}
				fmt.Printf("%d%%/%d(%d@%d) ", 100*n/al, sk.Likeness(&sks[len(sks)-1]), best, len(sks)-bi)
				sks = append(sks, sk)
			}
			if os.Getenv("DEC") != "" {
				t = cpu()
				q, n2, err := s.Decode(st, way, p.Numbers(), scene.InTurn)
				d += cpu() - t
				if err != nil || !reflect.DeepEqual(q, p) || !reflect.DeepEqual(n2, next) {
					fmt.Println("MISMATCH", f, err)
				}
			}
			s = next
		}
		fmt.Printf("%s %.4f %dms", name, float64(total)/float64(set.base), e.Milliseconds())
		if d > 0 {
			fmt.Printf(" dec %dms %dKB nums %d", d.Milliseconds(), s.Size()>>10, nums)
		}
		fmt.Print(" | ")
	}
	fmt.Println()
}
