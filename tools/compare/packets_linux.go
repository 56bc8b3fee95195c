package main

import "golang.org/x/sys/unix"

// packetsOn returns how many packets a TCP socket has sent and received.
func packetsOn(fd int) int64 {
	info := must(unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO))
	return int64(info.Segs_in + info.Segs_out)
}
