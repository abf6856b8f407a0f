// Package stored checks that Kerf opens, whole, what each release has stored on
// a node or in the cluster.
//
// Each directory of testdata is named after a release's commit. That commit's own
// code wrote the files, with every field that it can store, so they must never be
// edited. A release that stores something new gets a directory of its own.
//
// The directory usage-format-1 is named after the format of its objects instead. They
// were written out to have every field of that format, and must not be edited either.
package stored
