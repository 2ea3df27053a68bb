#include "reply.hpp"

namespace pcgbandit {
namespace {

using wire::Node;
using wire::Packed;

constexpr std::size_t maxBanditName = 3 * wire::maxName;  // a region, a field and an entry
constexpr std::size_t maxText = 2000, maxNotes = 100;

std::vector<Node> listAt(const Node& map, const char* key, std::size_t most) {
    const auto node = map.find(key);
    std::vector<Node> list = node ? node->list() : std::vector<Node>();
    if (list.size() > most) throw Invalid(std::string("'") + key + "' is too long");
    return list;
}

// It goes into the case's records, so only what is known and sound is copied.
Packed checkedBandit(const Node& node, std::size_t streams) {
    std::vector<Packed> ids, arms;
    for (const Node& id : listAt(node, "streams", maxStreams))
        ids.emplace_back(id.integer(0, long(streams) - 1));
    for (const Node& arm : listAt(node, "arms", maxArms)) arms.emplace_back(arm.text());
    wire::Items items = {{"name", node["name"].text(maxBanditName)},
                         {"streams", ids},
                         {"leader", node["leader"].text()},
                         {"arms", arms}};
    const auto copyByArm = [&](const char* key, auto read) {
        std::vector<Packed> values;
        for (const Node& value : listAt(node, key, maxArms)) values.emplace_back(read(value));
        if (values.size() != arms.size())
            throw Invalid(std::string("'") + key + "' does not match its arms");
        items.emplace_back(key, values);
    };
    copyByArm("probabilities", [](const Node& p) { return p.number(0, 1.001); });
    for (const char* key : {"costs", "deviations"}) {
        if (node.find(key)) copyByArm(key, [](const Node& x) { return x.number(0, 1e30); });
    }
    if (node.find("reasons")) copyByArm("reasons", [](const Node& why) { return why.text(); });
    if (const auto remark = node.find("remark"))
        items.emplace_back("remark", remark->text(maxText));
    return Packed::map(items);
}

}  // namespace

Reply::Reply(std::string_view bytes, std::size_t streams) {
    const Node root = Node::unpack(bytes);
    const long version = root["protocol"].integer(0, 1 << 30);
    if (version != wire::protocolVersion) {
        throw Invalid("it speaks protocol " + std::to_string(version) + " and the plugin " +
                      std::to_string(wire::protocolVersion) + "; install one release for both");
    }
    if (const auto text = root.find("error")) error = text->text(maxText);
    if (!error.empty() && !root.find("job")) return;
    job = root["job"].text();
    sequence = root["sequence"].integer(0, 1L << 52);
    if (const auto flag = root.find("resend")) resend = flag->flag();
    if (const auto flag = root.find("damaged")) damaged = flag->flag();
    if (const auto seconds = root.find("interval")) interval = seconds->number(0, 3600);
    if (const auto seconds = root.find("spacing")) spacing = seconds->number(0, 1e9);
    if (const auto seconds = root.find("alarm")) alarm = seconds->number(1e-9, 1e9);
    for (const Node& note : listAt(root, "notes", maxNotes)) notes.push_back(note.text(maxText));
    if (const auto named = root.find("arms")) {
        const auto items = named->items();
        if (items.size() > maxArms) throw Invalid("it has too many arms");
        for (const auto& [name, config] : items) arms.try_emplace(name, name, config.settings());
    }
    for (const Node& plan : listAt(root, "plans", maxStreams))
        plans.push_back(readPlan(plan, streams));
    for (const Node& bandit : listAt(root, "bandits", 4 * maxStreams))
        bandits.emplace_back(bandit["name"].text(maxBanditName), checkedBandit(bandit, streams));
    if (const auto save = root.find("save")) {
        for (const auto& [key, arm] : (*save)["choices"].items()) choices[key] = armName(arm);
        learner = (*save)["learner"].binary();
    }
}

std::string Reply::armName(const Node& node) const {
    const std::string name = node.text();
    if (!arms.count(name)) throw Invalid("it names an arm that it does not define");
    return name;
}

Reply::Plan Reply::readPlan(const Node& node, std::size_t streams) const {
    Plan plan{
        std::size_t(node["stream"].integer(0, long(streams) - 1)), armName(node["leader"]), {}};
    for (const Node& block : listAt(node, "blocks", maxBlocks)) {
        Caps caps;
        if (const auto cap = block.find("cap")) {
            const std::vector<Node> terms = cap->list();
            if (terms.size() != 2) throw Invalid("a cap is not two numbers");
            caps.base = terms[0].number(0, 1e9);
            caps.perDecade = terms[1].number(0, 1e9);
        }
        if (const auto cap = block.find("setupCap")) caps.setUp = cap->number(0, 1e9);
        plan.blocks.push_back({std::uint32_t(block["ticket"].integer(0, 0xffffffff)),
                               armName(block["arm"]), block["steps"].integer(1, 1 << 30),
                               block["probability"].number(0, 1.001), caps});
    }
    return plan;
}

}  // namespace pcgbandit
