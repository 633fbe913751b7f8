# Lets `verve serve` control every node in the group AGENT, once per physics tick.
# Takes --port=N, and --ticks=N to exit after N ticks.
extends Node

var options = {"--port": 11008, "--ticks": INF}
var stream = StreamPeerTCP.new()
var reply_type = null  # The type of message that the server is waiting for.
var tick_count = 0


func _ready():
	for argument in OS.get_cmdline_args():
		var pair = argument.split("=")
		if pair.size() == 2:
			options[pair[0]] = int(pair[1])
	stream.connect_to_host("127.0.0.1", options["--port"])
	while stream.get_status() == StreamPeerTCP.STATUS_CONNECTING:
		OS.delay_msec(10)
	if stream.get_status() == StreamPeerTCP.STATUS_CONNECTED:
		stream.set_no_delay(true)
	else:
		printerr("Nothing is listening on port %d. Start `verve serve` first." % options["--port"])
		quit_game(1)


func _physics_process(_delta):
	var agents = get_tree().get_nodes_in_group("AGENT")
	if reply_type:
		send_observations(agents)
	tick_count += 1
	if tick_count > options["--ticks"]:
		quit_game(0)
	while is_physics_processing() and not reply_type:
		handle_message(receive_message(), agents)


func send_observations(agents):
	var message = {"type": reply_type, "obs": [], "reward": [], "done": []}
	for agent in agents:
		message.obs.append(agent.get_obs())
		message.reward.append(agent.reward)
		message.done.append(agent.done)
		agent.reward = 0.0
		agent.done = false
	send_message(message)
	reply_type = null


func handle_message(message, agents):
	match message.type:
		"env_info":
			send_message({
				"type": "env_info",
				"n_agents": agents.size(),
				"observation_space": agents[0].get_obs_space(),
				"action_space": agents[0].get_action_space(),
			})
		"reset":
			for agent in agents:
				agent.reset()
			reply_type = "reset"
		"action":
			for index in agents.size():
				agents[index].set_action(message.action[index])
			reply_type = "step"
		"close":
			quit_game(0)


# StreamPeer writes the length prefix that the protocol requires.
func send_message(message):
	stream.put_utf8_string(to_json(message))


func receive_message():
	var text = stream.get_utf8_string()  # Blocks. It is empty if the server has disconnected.
	return parse_json(text) if text else {"type": "close"}


func quit_game(exit_code):
	set_physics_process(false)
	get_tree().quit(exit_code)
