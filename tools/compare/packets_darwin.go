package main

import "golang.org/x/sys/unix"

// packetsOn returns how many packets a TCP socket has sent and received.
func packetsOn(fd int) int64 {
	info := must(unix.GetsockoptTCPConnectionInfo(fd, unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO))
	return int64(info.Rxpackets + info.Txpackets)
}
