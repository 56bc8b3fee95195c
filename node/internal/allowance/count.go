package allowance

// What a socket's bytes cost on the network, erring high: IPv6 and TCP with
// timestamps, in a tunnel, and an acknowledgement for every segment.
const (
	segmentPayload = 1300
	packetHeader   = 72
	// connectionCost covers a look-up of the name, a few SYNs, and the closing.
	connectionCost = 1000
)

// WithHeaders returns what one read or write of n bytes is counted as.
func WithHeaders(n int64) int64 {
	return n + 2*packetHeader*((n+segmentPayload-1)/segmentPayload)
}

// minLease is what a kill costs a quiet node. Idle connections use it up about twice an hour.
func (r *record) minLease() int64 { return min(8<<10, r.Limit/5000) }

// Dial counts a connection that is about to be opened, unless it must not be.
func (a *Account) Dial() error { return a.charge(connectionCost, false) }

// Accepted counts a connection that another node has opened.
func (a *Account) Accepted() { _ = a.charge(connectionCost, true) } // Context ends it, if need be

// Write counts bytes that are about to be written, unless they must not be.
func (a *Account) Write(n int) error { return a.charge(WithHeaders(int64(n)), false) }

// Read counts bytes that have come. After an error, the socket must be closed.
func (a *Account) Read(n int) error { return a.charge(WithHeaders(int64(n)), true) }

// Resent counts what TCP has sent again.
func (a *Account) Resent(bytes, packets int64) {
	_ = a.charge(bytes+2*packetHeader*packets, true) // Context ends the socket, if need be
}

// Limited reports whether anything is counted.
func (a *Account) Limited() bool { return a != nil && a.limited.Load() }

// charge counts n bytes if there is room, or if they are spent already.
func (a *Account) charge(n int64, spent bool) (err error) {
	if !a.Limited() {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.updateGateLocked()
	a.tickLocked()
	if a.open.Err() != nil || a.used+n > a.hardLimit() {
		err = ErrSpent
	}
	// The database counts bytes before they are spent, so a kill loses none.
	if a.leased < n && (err == nil || spent) {
		expected := max(a.burst/4, a.expected*5/4)
		a.expected, a.LastRun = 0, 0
		if saveErr := a.saveLocked(n + max(a.minLease(), min(expected, a.Limit/256))); saveErr != nil {
			err = saveErr
		}
	}
	if err != nil && !spent {
		return err
	}
	a.leased, a.burst, a.busy = max(0, a.leased-n), a.burst+n, true
	a.spentInRun += n
	a.addLocked(n)
	if a.Stopped && !a.urgentLocked() && a.used > a.ordinaryLimit() {
		a.Overhead, a.checkInBytes = a.Overhead+n, a.checkInBytes-n
	}
	return err
}

// Reserve sets room aside for a message of a file, until release is called.
// If there is none, files of its kind stop.
func (a *Account) Reserve(urgent bool, size int) (release func(), err error) {
	if !a.limited.Load() {
		return func() {}, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.updateGateLocked()
	n := WithHeaders(int64(size))
	switch need := a.used + a.reserved + n; {
	case urgent && (a.Exhausted || need > a.urgentLimit()):
		a.stopLocked()
		a.Exhausted = true
		return nil, ErrSpent
	case !urgent && (a.Stopped || need > a.ordinaryLimit()):
		a.stopLocked()
		return nil, ErrSpent
	}
	a.reserved += n
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.reserved -= n
	}, nil
}

// CutsOff reports whether a count would close the sockets that may now be open, with no check-in to follow.
func (a *Account) CutsOff(used int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.limited.Load() && a.open.Err() == nil && used >= a.hardLimit()
}

// SetUsed replaces the count, as with the carrier's own figure.
func (a *Account) SetUsed(used int64) error {
	if !a.limited.Load() {
		return ErrNone
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.updateGateLocked()
	a.tickLocked()
	a.replaceCountLocked(used)
	a.resumeLocked()
	return a.saveLocked(0)
}
