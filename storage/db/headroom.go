package db

// The file has disk blocks set aside past its last page, so that commits go on when
// another program has taken every other one. They record the deliveries that empty the disk.
const headroom, largeHeadroom = 1 << 20, 8 << 20

// KeepHeadroom sets more aside from now on, for a node that may have to send thousands of
// files from a full disk: on ext4, others than root get no room until a twentieth is free.
func (d *DB) KeepHeadroom() {
	d.headroom.Store(min(largeHeadroom, max(headroom, d.fs.Capacity(d.dir)/16)))
	_ = d.Update(func(*Tx) error { return nil }) // any commit tops it up
}

// topUpHeadroom belongs to whoever is committing. After a failure the next commit tries again.
func (d *DB) topUpHeadroom() {
	want := d.size + d.headroom.Load()
	if want <= d.allocated {
		return
	}
	want += headroom / 4 // so that few commits come here
	if d.fs.Available(d.dir) >= want-max(d.allocated, d.size) && d.fs.AllocateAhead(d.path(dbFile), want) == nil {
		d.allocated = want
	}
}
