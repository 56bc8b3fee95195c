package main

func dataPacketsOn(int) int64 { panic("compare counts packets on Linux only") }
