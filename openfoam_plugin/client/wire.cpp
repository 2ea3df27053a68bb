#include "wire.hpp"

#include <algorithm>
#include <limits>
#include <msgpack.hpp>

namespace pcgbandit::wire {
namespace {

using Type = msgpack::type::object_type;

const msgpack::object& objectOf(const std::shared_ptr<const void>& handle) {
    return *static_cast<const msgpack::object*>(handle.get());
}

const msgpack::object& objectOf(const std::shared_ptr<const void>& handle, Type type) {
    if (objectOf(handle).type != type) throw Invalid("a value has the wrong type");
    return objectOf(handle);
}

}  // namespace

Node Node::unpack(std::string_view bytes) {
    if (bytes.size() > maxMessage) throw Invalid("it is larger than 4 MiB");
    // No container can hold more items than there are bytes, so a false length allocates little.
    const std::size_t most = bytes.size();
    const msgpack::unpack_limit limit(most, most / 2, most, most, 0, 8);
    auto handle = std::make_shared<msgpack::object_handle>();
    std::size_t used = 0;
    try {
        *handle = msgpack::unpack(bytes.data(), bytes.size(), used, nullptr, nullptr, limit);
    } catch (const msgpack::unpack_error&) {
        throw Invalid("it is not msgpack within the limits");
    }
    if (used != bytes.size()) throw Invalid("it is not one msgpack object");
    return Node(Handle(handle, &handle->get()));
}

std::optional<Node> Node::find(std::string_view key) const {
    for (const msgpack::object_kv& item : objectOf(object_, Type::MAP).via.map) {
        if (item.key.type == Type::STR && item.val.type != Type::NIL &&
            std::string_view(item.key.via.str.ptr, item.key.via.str.size) == key) {
            return child(&item.val);
        }
    }
    return std::nullopt;
}

Node Node::operator[](std::string_view key) const {
    if (const auto found = find(key)) return *found;
    throw Invalid("'" + std::string(key) + "' is missing");
}

std::vector<std::pair<std::string, Node>> Node::items() const {
    std::vector<std::pair<std::string, Node>> items;
    for (const msgpack::object_kv& item : objectOf(object_, Type::MAP).via.map) {
        items.emplace_back(child(&item.key).text(), child(&item.val));
    }
    return items;
}

std::vector<Node> Node::list() const {
    std::vector<Node> items;
    for (const msgpack::object& item : objectOf(object_, Type::ARRAY).via.array)
        items.push_back(child(&item));
    return items;
}

Atom Node::atom() const {
    const msgpack::object& o = objectOf(object_);
    switch (o.type) {
        case Type::BOOLEAN:
            return o.via.boolean;
        case Type::POSITIVE_INTEGER:
            return long(std::min<std::uint64_t>(o.via.u64, std::numeric_limits<long>::max()));
        case Type::NEGATIVE_INTEGER:
            return long(o.via.i64);
        case Type::FLOAT32:
        case Type::FLOAT64:
            return o.via.f64;
        default:
            return text();
    }
}

Settings Node::settings() const {
    Settings settings;
    for (const auto& [key, value] : items()) settings[key] = value.atom();
    return settings;
}

double Node::number(double low, double high) const {
    return numberIn(atom(), "a value", low, high, false);
}

long Node::integer(long low, long high) const {
    return long(numberIn(atom(), "a value", double(low), double(high), true));
}

std::string Node::text(std::size_t longest) const {
    const msgpack::object_str& str = objectOf(object_, Type::STR).via.str;
    if (str.size > longest) throw Invalid("a text is too long");
    std::string text(str.ptr, str.size);
    std::replace_if(
        text.begin(), text.end(), [](unsigned char c) { return c < ' ' || c == 127; }, ' ');
    return text;
}

std::string_view Node::binary() const {
    const msgpack::object_bin& bin = objectOf(object_, Type::BIN).via.bin;
    return {bin.ptr, bin.size};
}

using Packer = msgpack::packer<Packed>;

Packed::Packed() { Packer(*this).pack_nil(); }

Packed::Packed(const Atom& atom) {
    std::visit([&](const auto& value) { Packer(*this).pack(value); }, atom);
}

Packed::Packed(const Setting& setting) {
    const auto* list = std::get_if<std::vector<Atom>>(&setting);
    *this = list ? Packed(std::vector<Packed>(list->begin(), list->end()))
                 : Packed(std::get<Atom>(setting));
}

Packed::Packed(const Settings& settings) { *this = map(Items(settings.begin(), settings.end())); }

Packed::Packed(const std::vector<Packed>& list) {
    Packer(*this).pack_array(std::uint32_t(list.size()));
    for (const Packed& item : list) bytes_ += item.bytes_;
}

Packed Packed::binary(const void* data, std::size_t size) {
    Packed packed(nullptr);
    Packer(packed).pack_bin(std::uint32_t(size));
    if (size) packed.write(static_cast<const char*>(data), size);
    return packed;
}

Packed Packed::map(const Items& items) {
    Packed packed(nullptr);
    Packer(packed).pack_map(std::uint32_t(items.size()));
    for (const auto& [key, value] : items) {
        Packer(packed).pack(key);
        packed.bytes_ += value.bytes_;
    }
    return packed;
}

}  // namespace pcgbandit::wire
