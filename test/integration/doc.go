// Package integration tests the driver on simulated hardware, without a cluster.
package integration
