package main

import _ "time/tzdata" // a container or a small system has no zones, and TZ would be ignored
