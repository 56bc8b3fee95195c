package spill_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/edged/edged/codec/internal/spill"
	"github.com/edged/edged/codec/internal/spill/spilltest"
)

var errDisk = errors.New("the disk failed")

func TestTablesHoldWhatWasWrittenInACacheOfAnySize(t *testing.T) {
	for seed := range uint64(12) {
		rng, disk := rand.New(rand.NewPCG(seed, 1)), new(spilltest.Disk)
		space := spill.NewCache(rng.Int64N(4*spill.ChunkSize)).On(disk.Scratch, errDisk)
		const height, columns = 40, 3
		width := columns * (1 + rng.IntN(9000)>>rng.IntN(8))
		table, ragged := spill.NewTable[uint16](space, height, width), spill.NewRagged[int16](space, height, width)
		want, wantRagged := make([]uint16, height*width), make([][]int16, height)
		var tiles sync.WaitGroup
		for column := range columns {
			tiles.Go(func() {
				for y := column; y < height; y += 1 + column {
					part := want[y*width+column*width/columns:][:width/columns]
					for x := range part {
						part[x] = uint16(x*y + column)
					}
					table.Edit(y, func(row []uint16) { copy(row[column*width/columns:], part) })
				}
			})
		}
		for _, y := range rng.Perm(height) {
			wantRagged[y] = slices.Repeat([]int16{int16(-y)}, rng.IntN(2*width))
			ragged.Set(y, slices.Clone(wantRagged[y]))
		}
		tiles.Wait()
		if !slices.Equal(table.Flat(), want) || !slices.Equal(ragged.Flat(), slices.Concat(wantRagged...)) {
			t.Fatalf("seed %d: the rows have changed", seed)
		}
		space.Close()
		if _, open := disk.Counts(); open != 0 {
			t.Errorf("seed %d: %d files are open", seed, open)
		}
	}
}

func TestOnlyWhatDoesNotFitIsWritten(t *testing.T) {
	data := make([]byte, 10*spill.ChunkSize+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for chunks, most := range map[int64]int{11: 0, 6: 10*spill.ChunkSize + 1000} {
		disk := new(spilltest.Disk)
		space := spill.NewCache(chunks*spill.ChunkSize).On(disk.Scratch, errDisk)
		first, second := spill.NewBuffer(space), spill.NewBuffer(space)
		_, _ = first.Write(data[:7])
		_, _ = second.Write(data[7:])
		for range 3 {
			if got, _ := io.ReadAll(spill.Reader(first, second)); !bytes.Equal(got, data) {
				t.Fatal("the bytes have changed")
			}
		}
		if written, _ := disk.Counts(); written > most || written < most/2 {
			t.Errorf("with a cache of %d chunks, %d bytes are written", chunks, written)
		}
	}
}

func TestAFullDiskAndEndlessRewritingAreFailures(t *testing.T) {
	for _, room := range []int{1, 0} {
		func() {
			defer func() {
				if failure, ok := recover().(spill.DiskError); !ok || !errors.Is(failure, errDisk) {
					t.Errorf("with room for %d bytes: got %v", room, failure)
				}
			}()
			table := spill.NewTable[byte](spill.NewCache(0).On((&spilltest.Disk{Room: room}).Scratch, errDisk), 2, spill.ChunkSize)
			for i := range 1000 {
				table.Edit(i%2, func(row []byte) { row[i]++ })
			}
		}()
	}
}
