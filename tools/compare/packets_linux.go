package main

import "golang.org/x/sys/unix"

// dataPacketsOn returns how many packets with data a TCP socket has sent and received.
func dataPacketsOn(fd int) int64 {
	info := must(unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO))
	return int64(info.Data_segs_in + info.Data_segs_out)
}
