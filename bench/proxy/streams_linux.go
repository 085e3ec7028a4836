package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"bulkhead/bench/internal/measure"
)

// A stream repeats one block. Framed, it comes in the chunks that dockerd and its clients write.
const blockSize, chunkSize = 1 << 20, 32 << 10

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	block      = sync.OnceValue(func() []byte {
		noise := make([]byte, blockSize)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It cannot fail.
		return noise
	})
	streamSum = sync.OnceValue(func() uint32 {
		sum := crc32.New(castagnoli)
		_ = writeStream(sum, nil, block(), nil) // A hash takes everything.
		return sum.Sum32()
	})
)

const lastChunk = "0\r\n\r\n"

func inChunks(data []byte) (framed []byte) {
	for chunk := range slices.Chunk(data, chunkSize) {
		framed = fmt.Appendf(framed, "%x\r\n%s\r\n", len(chunk), chunk)
	}
	return framed
}

func writeStream(w io.Writer, start, block, end []byte) error {
	pieces := net.Buffers(slices.Concat([][]byte{start}, slices.Repeat([][]byte{block}, *streamMiB), [][]byte{end}))
	_, err := pieces.WriteTo(w)
	return err
}

func checksum(r io.Reader) (uint32, error) {
	sum := crc32.New(castagnoli)
	_, err := io.CopyBuffer(sum, struct{ io.Reader }{r}, make([]byte, 256<<10))
	return sum.Sum32(), err
}

// readArchive returns the checksum of the first file.
func readArchive(r io.Reader) (uint32, error) {
	archive := tar.NewReader(r)
	if _, err := archive.Next(); err != nil {
		return 0, err
	}
	sum, err := checksum(archive)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	return sum, err
}

func download(c *client, name string) error {
	return c.readStream("GET /v1.41/containers/"+name+"/export"+head+"\r\n", http.StatusOK)
}

func hijack(c *client, name string) error {
	return c.readStream("POST /v1.41/containers/"+name+"/attach?stream=1&stdout=1"+head+"Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n",
		http.StatusSwitchingProtocols)
}

func (c *client) readStream(request string, status int) error {
	response, err := c.send([]byte(request))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var stream io.Reader = response.Body
	if response.StatusCode == http.StatusSwitchingProtocols {
		stream = c.reader
	}
	if sum, err := checksum(stream); err != nil {
		return err
	} else if response.StatusCode != status || sum != streamSum() {
		return fmt.Errorf("got status %d and checksum %d, want %d and %d", response.StatusCode, sum, status, streamSum())
	}
	return nil
}

func upload(c *client, name string) error {
	var header bytes.Buffer
	if err := tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "data", Size: int64(*streamMiB) * blockSize}); err != nil {
		return err
	}
	start := fmt.Appendf(nil, "PUT /v1.41/containers/%s/archive?path=/%sTransfer-Encoding: chunked\r\n\r\n%s", name, head, inChunks(header.Bytes()))
	if err := writeStream(c.Conn, start, inChunks(block()), append(inChunks(make([]byte, 1024)), lastChunk...)); err != nil {
		return err
	}
	return c.expect(nil, http.StatusOK, fmt.Sprint(streamSum(), error(nil)))
}

// streamRate is in GB a second.
func streamRate(socket string, transfer func(*client, string) error) measure.Contender {
	streamSum()
	return func(int) (float64, error) {
		c, err := dial(socket)
		if err != nil {
			return 0, err
		}
		defer c.Close()
		began := time.Now()
		err = transfer(c, streamer)
		return float64(*streamMiB<<20) / 1e9 / time.Since(began).Seconds(), err
	}
}
