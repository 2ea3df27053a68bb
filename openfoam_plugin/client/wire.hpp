// msgpack for the client: bounded reading, and maps written without counting their keys.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "settings.hpp"

namespace pcgbandit::wire {

constexpr int protocolVersion = 1;
constexpr std::size_t maxMessage = 4 << 20, maxName = 200;

// Part of an unpacked message, which it keeps alive. Asking for the wrong type throws Invalid.
class Node {
public:
    // Throws Invalid unless `bytes` is exactly one object within the protocol's limits.
    static Node unpack(std::string_view bytes);

    // Nothing for a key that is absent or nil
    std::optional<Node> find(std::string_view key) const;
    Node operator[](std::string_view key) const;
    std::vector<std::pair<std::string, Node>> items() const;
    std::vector<Node> list() const;
    Atom atom() const;
    Settings settings() const;
    double number(double low, double high) const;
    long integer(long low, long high) const;
    bool flag() const { return switchIn(atom(), "a switch"); }
    // Without control characters
    std::string text(std::size_t longest = maxName) const;
    std::string_view binary() const;

private:
    // Opaque, since msgpack's headers take seconds to compile.
    using Handle = std::shared_ptr<const void>;
    explicit Node(Handle object) : object_(std::move(object)) {}
    Node child(const void* object) const { return Node(Handle(object_, object)); }
    Handle object_;
};

// One object, packed.
class Packed {
public:
    Packed();  // nil
    Packed(const Atom& atom);
    Packed(const Setting& setting);
    Packed(const Settings& settings);
    Packed(const std::vector<Packed>& list);
    Packed(const char* text) : Packed(Atom(std::string(text))) {}
    Packed(const std::string& text) : Packed(Atom(text)) {}
    Packed(bool flag) : Packed(Atom(flag)) {}
    Packed(int number) : Packed(Atom(long(number))) {}
    Packed(long number) : Packed(Atom(number)) {}
    Packed(double number) : Packed(Atom(number)) {}
    static Packed binary(const void* data, std::size_t size);
    static Packed map(const std::vector<std::pair<std::string, Packed>>& items);

    const std::string& bytes() const { return bytes_; }
    void write(const char* data, std::size_t size) { bytes_.append(data, size); }  // for the packer

private:
    explicit Packed(std::nullptr_t) {}
    std::string bytes_;
};

using Items = std::vector<std::pair<std::string, Packed>>;

}  // namespace pcgbandit::wire
