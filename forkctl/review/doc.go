// Package review compares two frozen states of a repo, and carries the changed
// files of one to a third that is in use.
//
// Whoever was in the fork wrote every name and byte. So no symlink is followed,
// nothing but a regular file is read, and depth, number and size are bounded.
// A file counts as untouched if it has the same inode and change time on both
// sides: a clone shares them, and no process can set them.
package review
