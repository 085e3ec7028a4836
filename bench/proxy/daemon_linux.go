package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
)

const daemonHeaders = "Api-Version: 1.41\r\nContent-Type: application/json\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\n" +
	"Docker-Experimental: false\r\nOstype: linux\r\nServer: Docker/20.10.24 (linux)\r\n"

const chunkedHead = "HTTP/1.1 200 OK\r\n" + daemonHeaders + "Transfer-Encoding: chunked\r\n\r\n"

// framed is a whole reply. As dockerd does, it gives the length of a short body only.
func framed(status int, body string) []byte {
	if len(body) > 2048 {
		return fmt.Appendf(nil, "%s%x\r\n%s\r\n0\r\n\r\n", chunkedHead, len(body), body)
	}
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n%sContent-Length: %d\r\n\r\n%s", status, http.StatusText(status), daemonHeaders, len(body), body)
}

// mockDaemon has its replies ready, by path and then the parameter that picks a variant.
type mockDaemon map[string][]byte

func serveDaemon(socket string) error {
	d := mockDaemon{
		"/_ping": framed(http.StatusOK, "OK"),
		"/v1.41/networks/bulkhead-default-" + tenant: framed(http.StatusOK, networkInspect),
	}
	for _, version := range []string{"", "/v1.41"} { // No private pull is unfinished.
		d[version+"/volumes"] = framed(http.StatusOK, `{"Volumes":[]}`)
	}
	for n := range variants {
		whole, _ := volumeList(n)
		d[fmt.Sprint("/v1.41/volumes", n)] = framed(http.StatusOK, whole)
		d[fmt.Sprint("/v1.41/containers/json", n)] = framed(http.StatusOK, containerList(n, ""))
		d[fmt.Sprint("/v1.41/containers/json", n, "owned")] = framed(http.StatusOK, containerList(n, ownerLabel))
	}
	d["/v1.41/containers/"+streamer+"/json"] = framed(http.StatusOK, `{"Id":"`+id(streamer)+`","Name":"/`+streamer+`"}`)
	for n := range images {
		d[fmt.Sprintf("/v1.41/images/shop/web:%d/json", n)] = framed(http.StatusOK, imageInspect(n))
	}
	listener, err := net.Listen("unix", socket)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go d.serve(conn)
		}
	}
	return err
}

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readSize) }}

func (d mockDaemon) serve(conn net.Conn) {
	defer conn.Close()
	reader := readers.Get().(*bufio.Reader)
	defer readers.Put(reader)
	for reader.Reset(conn); ; {
		in, err := http.ReadRequest(reader)
		if err != nil || d.answer(conn, in) != nil || in.Close {
			return
		}
	}
}

// answer shows in each reply what the proxy made of the request, so that the client can check it.
func (d mockDaemon) answer(conn net.Conn, in *http.Request) error {
	var reply []byte
	switch path.Base(in.URL.Path) {
	case "create":
		body := make([]byte, max(in.ContentLength, 0))
		if _, err := io.ReadFull(in.Body, body); err != nil {
			return err
		}
		reply = framed(http.StatusCreated, created(in.URL.Query().Get("name"), bytes.Contains(body, []byte(ownerLabel))))
	case "export":
		head := chunkedHead
		if in.Close {
			head = strings.Replace(head, "\r\n", "\r\nConnection: close\r\n", 1)
		}
		return writeStream(conn, []byte(head), inChunks(block()), []byte(lastChunk))
	case "attach":
		in.Close = true
		return writeStream(conn, []byte("HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n"), block(), nil)
	case "archive":
		reply = framed(http.StatusOK, fmt.Sprint(readArchive(in.Body)))
	default:
		reply = d[in.URL.Path+variantOf(in.URL.RawQuery)]
	}
	if reply == nil {
		reply = framed(http.StatusNotFound, `{"message":"the mock has no `+in.RequestURI+`"}`)
	}
	_, err := conn.Write(reply)
	return err
}

func created(name string, owned bool) string {
	return `{"Id":"` + name + `","Warnings":[],"Owned":` + strconv.FormatBool(owned) + "}\n"
}

// variantOf finds N in the filter variant-N-JOB, however the query is spelt.
func variantOf(query string) string {
	_, variant, _ := strings.Cut(query, "variant-")
	variant, _, _ = strings.Cut(variant, "-")
	if strings.Contains(query, "bulkhead.owner%3D"+tenant) && strings.Contains(query, "all=") {
		return variant + "owned"
	}
	return variant
}
