// Command reaper stands in for Ryuk, the container that testcontainers starts, whose image needs a registry.
// Like Ryuk, it takes label filters over TCP, and removes what matches through the Docker socket once its client has gone.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
)

var docker = http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
	return net.Dial("unix", "/var/run/docker.sock")
}}}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func call(method, path string, reply any) {
	request, err := http.NewRequest(method, "http://docker"+path, nil)
	check(err)
	response, err := docker.Do(request)
	check(err)
	defer response.Body.Close()
	if reply != nil {
		check(json.NewDecoder(response.Body).Decode(reply))
	}
}

func main() {
	listener, err := net.Listen("tcp", ":8080")
	check(err)
	log.Print("level=INFO msg=Started")
	var filters url.Values
	for filters == nil { // A wait for the port connects too, and says nothing.
		conn, err := listener.Accept()
		check(err)
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			filters, err = url.ParseQuery(lines.Text())
			check(err)
			fmt.Fprintln(conn, "ACK")
		}
		conn.Close()
	}
	text, err := json.Marshal(filters)
	check(err)
	query := "?filters=" + url.QueryEscape(string(text))
	var containers []struct {
		ID     string
		Labels map[string]string
	}
	call(http.MethodGet, "/containers/json"+query+"&all=1", &containers)
	for _, container := range containers {
		if container.Labels["org.testcontainers.ryuk"] != "true" { // Node's session includes the reaper itself.
			call(http.MethodDelete, "/containers/"+container.ID+"?force=1&v=1", nil)
		}
	}
	for _, kind := range []string{"networks", "volumes"} {
		call(http.MethodPost, "/"+kind+"/prune"+query, nil)
	}
}
