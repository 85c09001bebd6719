// Clients include this to register parts of Paddle-Lite. In Skiff they are always there.
#pragma once
